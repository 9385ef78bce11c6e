package engine

import (
	"errors"
	"slices"
	"strings"
)

// Gap is something that a Pod asks for and does not get.
type Gap struct {
	// Container is empty if it concerns the whole Pod.
	Container string
	Message   string
	// Blocks is set if running without it would be wrong or unsafe.
	Blocks bool
}

func (g Gap) String() string {
	if g.Container == "" {
		return g.Message
	}
	return "container " + g.Container + ": " + g.Message
}

// Gaps are those of one Pod.
type Gaps []Gap

// Note adds a gap that the Pod can run with, if it applies.
func (g *Gaps) Note(applies bool, container, message string) {
	g.add(applies, Gap{container, message, false})
}

// Block adds a gap that the Pod cannot run with, if it applies.
func (g *Gaps) Block(applies bool, container, message string) {
	g.add(applies, Gap{container, message, true})
}

func (g *Gaps) add(applies bool, gap Gap) {
	if applies && !slices.Contains(*g, gap) {
		*g = append(*g, gap)
	}
}

// Blocking returns an error if a gap blocks the whole Pod or one of the containers that count.
func (g Gaps) Blocking(counts func(container string) bool) error {
	var causes []string
	for _, gap := range g {
		if gap.Blocks && (gap.Container == "" || counts(gap.Container)) {
			causes = append(causes, gap.String())
		}
	}
	if causes == nil {
		return nil
	}
	return &Failure{Reason: "Unsupported", Err: errors.New("on this node, " + strings.Join(causes, "; "))}
}
