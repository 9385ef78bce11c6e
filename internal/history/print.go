package history

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/change"
	"github.com/keelson-io/keelson/internal/client"
)

// The colours of a terminal.
const (
	bold   = "1"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

// Printer writes changes for people. Whatever comes from the cluster reaches the terminal as text.
type Printer struct {
	To     io.Writer
	Colour bool
	// Reveal shows the values of Secrets.
	Reveal bool
	// Zone is the one that times are shown in.
	Zone *time.Location

	// widths are those of the table's columns so far. They only grow, so that pages line up.
	widths []int
}

func (p *Printer) line(colour, text string) {
	if text = client.Printable(text); p.Colour && colour != "" {
		text = "\x1b[" + colour + "m" + text + "\x1b[0m"
	}
	fmt.Fprintln(p.To, text)
}

func (p *Printer) time(t time.Time) string {
	return t.In(p.Zone).Format("2006-01-02T15:04:05.000Z07:00")
}

// describe names an object as a command would take it.
func describe(resource, namespace, name string) string {
	if namespace == "" {
		return resource + "/" + name
	}
	return resource + "/" + name + " in " + namespace
}

func summary(d *change.Difference) string {
	const most = 4
	text := strings.Join(d.Fields[:min(len(d.Fields), most)], ", ")
	if more := max(len(d.Fields)-most, 0) + d.MoreFields; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// Table writes a row for each change, and the first time a heading. It has columns for what the selection leaves open.
func (p *Printer) Table(changes []change.Change, s Selection) {
	const widest = 56 // One long name is not to push all rows apart.
	var rows [][]string
	add := func(revision, recorded, valid, user, verb, namespace, object, what string) {
		row := []string{revision, recorded, valid, user, verb}
		if s.Namespace == "" && s.Name == "" {
			row = append(row, namespace)
		}
		if s.Name == "" {
			row = append(row, object)
		}
		rows = append(rows, append(row, what))
	}
	if p.widths == nil && len(changes) > 0 {
		add("REVISION", "RECORDED", "VALID", "USER", "VERB", "NAMESPACE", "OBJECT", "CHANGED")
		p.widths = make([]int, len(rows[0]))
	}
	for _, c := range changes {
		revision, valid, what := "-", "-", summary(&c.Difference)
		if c.Revision != 0 {
			revision = strconv.FormatInt(c.Revision, 10)
		}
		if c.Valid.Before(c.Recorded) {
			valid = p.time(c.Valid)
		}
		if c.Type != change.Updated {
			what = "(" + strings.ToLower(string(c.Type)) + ")"
		}
		if c.Purged {
			what = strings.TrimSpace(what + " (purged)")
		}
		add(revision, p.time(c.Recorded), valid, cmp.Or(c.User, "-"), verbOf(&c), cmp.Or(c.Namespace, "-"), c.Resource+"/"+c.Name, what)
	}
	for _, row := range rows {
		for i := range row {
			row[i] = client.Printable(row[i])
			p.widths[i] = min(max(p.widths[i], utf8.RuneCountInString(row[i])), widest)
		}
	}
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			fmt.Fprintf(p.To, "%-*s  ", p.widths[i], cell)
		}
		fmt.Fprintln(p.To, row[len(row)-1])
	}
}

func verbOf(c *change.Change) string { return strings.TrimSuffix(c.Verb+"/"+c.Subresource, "/") }

// Patch writes who made a change and when, and its diff.
func (p *Printer) Patch(c *change.Change) error {
	heading := fmt.Sprintf("%s by %s at %s", verbOf(c), cmp.Or(c.User, "the server"), p.time(c.Recorded))
	if c.Revision != 0 {
		heading = fmt.Sprintf("revision %d: %s", c.Revision, heading)
	}
	if c.Valid.Before(c.Recorded) {
		heading += ", valid from " + p.time(c.Valid)
	}
	p.line(yellow, heading)
	defer p.line("", "")
	if c.Purged {
		p.line("", "The past of "+describe(c.Resource, c.Namespace, c.Name)+" has been purged.")
		return nil
	}
	return p.Diff(&c.Difference)
}

// Diff writes a unified diff of an object's YAML.
func (p *Printer) Diff(d *change.Difference) error {
	var sides [2]object
	labels := [2]string{"/dev/null", "/dev/null"}
	for i, data := range [2]json.RawMessage{d.Before, d.After} {
		if data == nil {
			continue
		}
		var err error
		if sides[i], err = parseObject(data); err != nil {
			return err
		}
		labels[i] = describe(d.Resource, d.Namespace, d.Name)
		sides[i].SetResourceVersion("")
		sides[i].SetManagedFields(nil)
	}
	if d.Resource == "secrets" && !p.Reveal {
		conceal(sides)
	}
	var texts [2][]byte
	for i, side := range sides {
		if side.Unstructured == nil {
			continue
		}
		data, err := json.Marshal(side.Object)
		if err == nil {
			texts[i], err = codec.ToYAML(data)
		}
		if err != nil {
			return err
		}
	}
	p.line(bold, "--- "+labels[0])
	p.line(bold, "+++ "+labels[1])
	lines := strings.Split(strings.TrimSuffix(udiff.Unified("a", "b", string(texts[0]), string(texts[1])), "\n"), "\n")
	if len(lines) < 2 {
		p.line("", " (only "+summary(d)+")")
		return nil
	}
	colours := map[byte]string{'-': red, '+': green, '@': cyan}
	for _, line := range lines[2:] {
		p.line(colours[(line + " ")[0]], line)
	}
	return nil
}

// conceal replaces the values of two versions of a Secret by words that say only whether they differ.
func conceal(sides [2]object) {
	values := func(side object) (places [2]map[string]any) {
		if side.Unstructured != nil {
			places[0], _ = side.Object["data"].(map[string]any)
			annotations, _, _ := unstructured.NestedFieldNoCopy(side.Object, "metadata", "annotations")
			places[1], _ = annotations.(map[string]any)
		}
		return places
	}
	before, after := values(sides[0]), values(sides[1])
	for i := range before {
		// Tools other than kubectl also keep a copy of the whole object in an annotation.
		secret := func(key string, value any) bool {
			text, _ := value.(string)
			return i == 0 || key == corev1.LastAppliedConfigAnnotation || strings.HasPrefix(text, "{")
		}
		for key, value := range after[i] {
			if old, had := before[i][key]; secret(key, value) && had && old != value {
				after[i][key] = "(hidden, changed)"
			} else if secret(key, value) {
				after[i][key] = "(hidden)"
			}
		}
		for key, value := range before[i] {
			if secret(key, value) {
				before[i][key] = "(hidden)"
			}
		}
	}
}

// Plan writes what a revert is about to do.
func (p *Printer) Plan(plan *Plan, diffs bool) error {
	colours := map[change.Type]string{change.Created: green, change.Updated: yellow, change.Deleted: red}
	for _, s := range plan.Steps {
		text := s.String()
		if s.Type == change.Updated {
			text += ": " + summary(&s.Difference)
		}
		p.line(colours[s.Type], text)
		for _, note := range s.Notes {
			p.line("", "  "+note)
		}
		if diffs {
			if err := p.Diff(&s.Difference); err != nil {
				return err
			}
		}
	}
	if p.Notes(plan.Notes); len(plan.Steps) == 0 {
		p.line("", "There is nothing to revert.")
	}
	return nil
}

// Notes writes remarks, one to a line.
func (p *Printer) Notes(notes []string) {
	for _, note := range notes {
		p.line("", note)
	}
}

// Outcome writes what became of a step.
func (p *Printer) Outcome(s *Step) {
	if s.Error != "" {
		p.line(red, fmt.Sprintf("cannot %s: %s", s, s.Error))
		return
	}
	p.line("", describe(s.Resource, s.Namespace, s.Name)+" "+strings.ToLower(string(s.Type)))
	for _, note := range s.Notes[s.planned:] {
		p.line("", "  "+note)
	}
}

// Horizon says from when changes are kept.
func (p *Printer) Horizon(h *change.Moment) {
	var from []string
	if h.Revision != 0 {
		from = append(from, fmt.Sprintf("revision %d", h.Revision))
	}
	if !h.Time.IsZero() {
		from = append(from, p.time(h.Time))
	}
	p.line("", "The horizon is "+strings.Join(from, ", ")+": earlier changes are no longer kept.")
}

// Purged writes what a purge has done.
func (p *Printer) Purged(answer *change.Purged) {
	if object := describe(answer.Resource, answer.Namespace, answer.Name); answer.Known {
		p.line("", "Erased the past of "+object+".")
	} else {
		p.line("", "No past of "+object+" is on record; check its name and -n. Any traces of what has run out are erased.")
	}
	if answer.Exists {
		p.line("", "Its present version stays. If that holds what has leaked, replace or delete it and purge again.")
	}
	if answer.Warning != "" {
		p.line("", answer.Warning)
	}
}
