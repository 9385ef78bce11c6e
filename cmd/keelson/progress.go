package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

// meter shows how far the steps of a long command have come: on a terminal in one line, and elsewhere in a line
// for each step and every few seconds.
type meter struct {
	to       io.Writer
	terminal bool
	step     string
	next     time.Time
}

func newMeter(to io.Writer) *meter { return &meter{to: to, terminal: isTerminal(to)} }

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// show takes a total of 0 for one that is not known.
func (m *meter) show(step string, done, total int64) {
	now := time.Now()
	if step == m.step && now.Before(m.next) {
		return
	}
	line := fmt.Sprintf("%s: %d", step, done)
	if total > 0 {
		line += fmt.Sprintf(" of %d", total)
	}
	m.clear()
	if m.step = step; m.terminal {
		m.next = now.Add(100 * time.Millisecond)
		fmt.Fprint(m.to, line)
	} else {
		m.next = now.Add(5 * time.Second)
		fmt.Fprintln(m.to, line)
	}
}

// of returns show for one step.
func (m *meter) of(step string) func(done, total int64) {
	return func(done, total int64) { m.show(step, done, total) }
}

// clear makes room for other output.
func (m *meter) clear() {
	if m.terminal && m.step != "" {
		fmt.Fprintf(m.to, "\r%60s\r", "")
	}
}
