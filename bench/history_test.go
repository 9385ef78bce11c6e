package main

import (
	"bytes"
	"io"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/testenv"
)

func TestAShortPastIsMeasuredThroughTheAPI(t *testing.T) {
	if runtime.GOOS != "linux" {
		testenv.Missing(t, "Linux")
	}
	var out bytes.Buffer
	args := strings.Fields("-changes 1000 -past-stores sqlite -rounds 1 -objects 100 -lone 2 -connections 1 -rest 0")
	if err := run(t.Context(), append(args, "-dir", t.TempDir()), &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	rows := []string{"Time to ready", "Get in the past", "History of a Pod, all 80", "List of 10 Pods", "CPU for a status patch", "A purge"}
	for _, row := range rows {
		if !regexp.MustCompile(`\| ` + row + `[^|]*\| [0.]*[1-9]`).Match(out.Bytes()) {
			t.Errorf("no figure for %q in:\n%s", row, &out)
		}
	}
}
