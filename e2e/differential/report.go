package differential

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
)

// share counts the good ones among some things.
type share struct{ good, all int }

func (s *share) add(good bool) {
	s.all++
	if good {
		s.good++
	}
}

func (s share) plus(other share) share { return share{s.good + other.good, s.all + other.all} }

// percent rounds down, so that only a full share reads as 100.
func (s share) percent() float64 { return float64(s.good*10000/max(s.all, 1)) / 100 }

func (s share) String() string {
	if s.all == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f%% (%d/%d)", s.percent(), s.good, s.all)
}

// tally holds the figures of one kind.
type tally struct {
	kind string
	// trials counts agreement. Refusals is the part of them that the reference refused.
	trials, refusals share
	// warnings counts, of the trials that agree, those with as many warnings on both sides.
	warnings share
	// fields counts those for which the reference accepted a valid object.
	fields share
	// surface counts agreement on discovery, field selectors and each seed's table.
	surface share
}

// finding is one way of disagreeing, with the trials that showed it.
type finding struct {
	cases []string
	// detail is about the first of the cases in alphabetical order.
	first, detail string
}

type findings map[string]*finding

func (f findings) add(what, where string, detail func() string) {
	// The same rule for a pod is one finding, in whichever kind's template it shows.
	for _, prefix := range []string{"spec.jobTemplate.spec.template.", "spec.template.", "template."} {
		what = strings.ReplaceAll(what, prefix+"spec", "spec")
		what = strings.ReplaceAll(what, "f:"+strings.ReplaceAll(prefix, ".", ".f:")+"spec", "f:spec")
	}
	if f[what] == nil {
		f[what] = &finding{}
	}
	found := f[what]
	found.cases = append(found.cases, where)
	if found.first == "" || where < found.first {
		found.first, found.detail = where, detail()
	}
}

// print writes the most frequent findings.
func (f findings) print(w io.Writer, title string, most int) {
	if len(f) == 0 || most == 0 {
		return
	}
	order := slices.SortedFunc(maps.Keys(f), func(a, b string) int {
		return cmp.Or(len(f[b].cases)-len(f[a].cases), strings.Compare(a, b))
	})
	fmt.Fprintf(w, "\n%s (%d of %d shown)\n", title, min(most, len(f)), len(f))
	for _, what := range order[:min(most, len(f))] {
		cases := f[what].cases
		fmt.Fprintf(w, "%5dx %s\n       in %s\n", len(cases), what, brief(slices.Compact(slices.Sorted(slices.Values(cases)))))
		if detail := f[what].detail; detail != "" {
			fmt.Fprintf(w, "       %s\n", detail)
		}
	}
}

// report gathers the outcome of a run.
type report struct {
	// verbose adds the seed and both answers, whole, to each finding.
	verbose bool

	mu                                          sync.Mutex
	tallies                                     []*tally
	disagreements, surface, warnings, unreached findings
}

func newReport(verbose bool) *report {
	return &report{verbose: verbose, disagreements: findings{}, surface: findings{}, warnings: findings{}, unreached: findings{}}
}

func (r *report) begin(kind string) *tally {
	r.tallies = append(r.tallies, &tally{kind: kind})
	return r.tallies[len(r.tallies)-1]
}

func (r *report) addTrial(sum *tally, t trial, reference, keelson answer, disagreement string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	sum.trials.add(disagreement == "")
	if !reference.accepted() {
		sum.refusals.add(disagreement == "")
	}
	where := fmt.Sprintf("%s %s %s on %s", t.resource.Kind, t.field, t.mutation, t.via)
	detail := func() string { return r.detail(t, reference, keelson) }
	if disagreement != "" {
		r.disagreements.add(disagreement, where, detail)
		return
	}
	sum.warnings.add(reference.Warnings == keelson.Warnings)
	if reference.Warnings != keelson.Warnings {
		what := fmt.Sprintf("%s: reference %d, Keelson %d", t.field.declared, reference.Warnings, keelson.Warnings)
		r.warnings.add(what, where, detail)
	}
}

func (r *report) detail(t trial, reference, keelson answer) string {
	if r.verbose {
		return fmt.Sprintf("seed: %s\n       change: %v = %s\n       reference: %s\n       Keelson: %s", t.seed.text, t.at,
			clip(string(encode(t.value)), 1000), bytes.TrimSpace(reference.Body), bytes.TrimSpace(keelson.Body))
	}
	var said []string
	for i, a := range []answer{reference, keelson} {
		if message, ok := a.decoded()["message"].(string); ok && !a.accepted() {
			if _, causes, found := strings.Cut(message, "is invalid: "); found {
				message = causes
			}
			said = append(said, []string{"reference: ", "Keelson: "}[i]+clip(message, 240))
		}
	}
	return strings.Join(said, "\n       ")
}

func (r *report) addField(sum *tally, f *field, reached bool) {
	sum.fields.add(reached)
	if !reached {
		r.unreached.add(f.String(), sum.kind, func() string { return "" })
	}
}

func (r *report) addSurface(sum *tally, seed string, differences []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	sum.surface.add(len(differences) == 0)
	if !r.verbose {
		seed = ""
	}
	for _, difference := range differences {
		r.surface.add(difference, sum.kind, func() string { return seed })
	}
}

func (r *report) total() *tally {
	total := &tally{kind: "all"}
	for _, t := range r.tallies {
		total.trials, total.refusals = total.trials.plus(t.trials), total.refusals.plus(t.refusals)
		total.warnings, total.fields = total.warnings.plus(t.warnings), total.fields.plus(t.fields)
		total.surface = total.surface.plus(t.surface)
	}
	return total
}

func (r *report) printRates(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nkind\ttrials that agree\tof refusals\tsame warnings\tfields reached\tdiscovery, selectors, tables")
	for _, t := range append(slices.Clip(r.tallies), r.total()) {
		fmt.Fprintf(table, "%s\t%v\t%v\t%v\t%v\t%v\n", t.kind, t.trials, t.refusals, t.warnings, t.fields, t.surface)
	}
	table.Flush()
}
