package graph

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/keelson-io/keelson/internal/client"
)

// tree prints a graph as two trees that share their root. An object that comes up again is named, and no more.
type tree struct {
	out   bytes.Buffer
	now   time.Time
	root  *Node
	nodes map[string]*Node
	// below and above have the edges by their first and by their second ends.
	below, above map[string][]*Edge
}

// Tree returns the graph as text for a terminal.
func (g *Graph) Tree(now time.Time) []byte {
	t := &tree{now: now, nodes: map[string]*Node{}, below: map[string][]*Edge{}, above: map[string][]*Edge{}}
	for _, n := range g.Nodes {
		t.nodes[n.ID] = n
	}
	for _, e := range g.Edges {
		t.below[e.From], t.above[e.To] = append(t.below[e.From], e), append(t.above[e.To], e)
	}
	t.root = t.nodes[g.Root]
	shown := map[*Node]bool{t.root: true}
	t.line("", t.headline(t.root))
	t.details(t.root, stem(len(t.below[g.Root]) > 0))
	t.branches(t.root, true, "", shown, map[*Node]bool{t.root: true})
	if len(t.above[g.Root]) > 0 {
		t.line("\n", "Above "+t.name(t.root)+":")
		t.branches(t.root, false, "", shown, map[*Node]bool{t.root: true})
	}
	t.verdict(g)
	for i, note := range g.Notes {
		if i == 0 {
			t.line("", "")
		}
		t.line("", "Note: "+note)
	}
	return t.out.Bytes()
}

func (t *tree) line(indent, text string) { t.out.WriteString(indent + client.Printable(text) + "\n") }

func stem(more bool) string {
	if more {
		return "│  "
	}
	return "   "
}

// label is a node's name as kubectl takes it, with its namespace if that is not the given one.
func (n *Node) label(namespace string) string {
	label := strings.ToLower(cmp.Or(n.Kind, n.Resource, "?")) + "/" + n.Name
	if n.Namespace != "" && n.Namespace != namespace {
		label += " -n " + n.Namespace
	}
	return label
}

func (t *tree) name(n *Node) string { return n.label(t.root.Namespace) }

func (t *tree) headline(n *Node) string {
	words := []string{t.name(n)}
	if n.Broken {
		words[0] = "✗ " + words[0]
	}
	if n.State != Present {
		words = append(words, strings.ToUpper(string(n.State))+": "+n.Reason)
	}
	if n.Phase != "" {
		words = append(words, n.Phase)
	}
	if n.Deleting {
		words = append(words, "being deleted")
	}
	if n.Cut {
		words = append(words, "(not all followed)")
	}
	return strings.Join(words, "  ")
}

func (t *tree) details(n *Node, indent string) {
	var quiet []string
	for _, c := range n.Conditions {
		if !c.Failing {
			quiet = append(quiet, c.Type+"="+c.Status)
		}
	}
	if quiet != nil {
		t.line(indent, strings.Join(quiet, " "))
	}
	for _, c := range n.Conditions {
		if c.Failing {
			t.line(indent, "✗ "+c.String())
		}
	}
	for _, w := range n.Warnings {
		t.line(indent, fmt.Sprintf("! %s, %s ago, %d×: %s", w.Reason, duration.HumanDuration(t.now.Sub(w.Last)), w.Count, brief(w.Message)))
	}
}

func (c Condition) String() string {
	return strings.TrimSuffix(strings.TrimSpace(c.Type+"="+c.Status+" "+c.Reason)+": "+brief(c.Message), ": ")
}

func brief(message string) string {
	const most = 300
	if len(message) > most {
		return strings.ToValidUTF8(message[:most], "") + "…"
	}
	return message
}

func (t *tree) edges(n *Node, down bool) []*Edge {
	if down {
		return t.below[n.ID]
	}
	return t.above[n.ID]
}

// branches prints what lies beyond a node. shown has the nodes whose details are out, and opened those whose branches are.
func (t *tree) branches(n *Node, down bool, indent string, shown, opened map[*Node]bool) {
	edges := t.edges(n, down)
	for i, e := range edges {
		far, last, twig := t.nodes[e.To], i == len(edges)-1, "├─ "
		if !down {
			far = t.nodes[e.From]
		}
		if last {
			twig = "└─ "
		}
		text, more := t.headline(far)+"  ("+e.words(down)+")", len(t.edges(far, down)) > 0
		if opened[far] {
			if more || far.Conditions != nil || far.Warnings != nil {
				text += "  see above"
			}
			t.line(indent+twig, text)
			continue
		}
		t.line(indent+twig, text)
		if !shown[far] {
			t.details(far, indent+stem(!last)+stem(more))
		}
		shown[far], opened[far] = true, true
		t.branches(far, down, indent+stem(!last), shown, opened)
	}
}

// words says what the far end of an edge is to the near one.
func (e *Edge) words(down bool) string {
	switch {
	case e.Relation == Owns && down:
		return "owned"
	case e.Relation == Owns:
		return "owner"
	}
	text := e.Fields[0]
	if !down {
		text = "by its " + text
	}
	if len(e.Fields) > 1 {
		text += fmt.Sprintf(" and %d more", len(e.Fields)-1)
	}
	if e.Optional {
		text += ", optional"
	}
	return text
}

// verdict names the broken objects that the others rest on.
func (t *tree) verdict(g *Graph) {
	heading := "\n"
	for _, n := range g.causes() {
		why := cmp.Or(n.Reason, n.Phase)
		if i := slices.IndexFunc(n.Conditions, func(c Condition) bool { return c.Failing }); i >= 0 {
			why = n.Conditions[i].String()
		}
		t.line(heading, "Broken: "+t.name(n)+": "+why)
		heading = ""
	}
}
