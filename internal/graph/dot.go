package graph

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/keelson-io/keelson/internal/client"
)

// Dot returns the graph in the language of Graphviz.
func (g *Graph) Dot() []byte {
	var out bytes.Buffer
	out.WriteString("digraph keelson {\n\trankdir=LR;\n\tnode [shape=box];\n")
	// Numbers name the nodes, so that users' text is only ever a label.
	numbers := map[string]int{}
	for i, n := range g.Nodes {
		numbers[n.ID] = i
		fmt.Fprintf(&out, "\tn%d [label=%s%s];\n", i, dotLabel(n.lines(g.Nodes[0].Namespace)), n.style(g.Root))
	}
	for _, e := range g.Edges {
		look := `label="owns"`
		if e.Relation == Refers {
			look = "label=" + dotLabel([]string{e.words(true)}) + ", style=dashed"
		}
		fmt.Fprintf(&out, "\tn%d -> n%d [%s];\n", numbers[e.From], numbers[e.To], look)
	}
	if g.Notes != nil {
		fmt.Fprintf(&out, "\tlabel=%s;\n", dotLabel(g.Notes))
	}
	return append(out.Bytes(), "}\n"...)
}

func (n *Node) lines(namespace string) []string {
	lines := []string{n.label(namespace)}
	if n.State != Present {
		lines = append(lines, string(n.State)+": "+brief(n.Reason))
	} else if n.Phase != "" {
		lines = append(lines, n.Phase)
	}
	for _, c := range n.Conditions {
		if c.Failing {
			lines = append(lines, strings.TrimSpace(c.Type+"="+c.Status+" "+c.Reason))
		}
	}
	for _, w := range n.Warnings {
		lines = append(lines, "! "+w.Reason)
	}
	return lines
}

func (n *Node) style(root string) (attributes string) {
	if n.ID == root {
		attributes += ", penwidth=2"
	}
	if n.State != Present {
		attributes += ", style=dashed"
	}
	if n.Broken {
		attributes += ", color=red, fontcolor=red"
	}
	return attributes
}

func dotLabel(lines []string) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")
	escaped := make([]string, len(lines))
	for i, line := range lines {
		escaped[i] = escape.Replace(client.Printable(line))
	}
	return `"` + strings.Join(escaped, `\n`) + `"`
}
