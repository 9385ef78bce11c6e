package controller

import (
	"strings"
	"testing"
)

func TestChoose(t *testing.T) {
	for list, want := range map[string]string{
		"":       "a b c",
		"*":      "a b c",
		"none":   "",
		"c a":    "a c",
		"* -b":   "a c",
		"-b * b": "a c",
		"x":      `there is no controller "x"; give "none" alone, or a list of "*", NAME and -NAME with the names a, b, c`,
		"* -x":   `there is no controller "-x"; give "none" alone, or a list of "*", NAME and -NAME with the names a, b, c`,
		"a none": `there is no controller "none"; give "none" alone, or a list of "*", NAME and -NAME with the names a, b, c`,
		"-a -b":  `the controllers "-a,-b" only leave some out; give "*,-a,-b" for all others, or "none"`,
	} {
		chosen, err := Choose([]string{"a", "b", "c"}, strings.Fields(list))
		got := strings.Join(chosen, " ")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", list, got, want)
		}
	}
}
