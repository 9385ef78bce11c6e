package main

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/testenv"
)

// runTiny runs the benchmark with small sizes, and looks for a figure in each of the rows.
func runTiny(t *testing.T, args string, rows ...string) error {
	t.Helper()
	t.Parallel()
	if runtime.GOOS != "linux" {
		testenv.Missing(t, "Linux")
	}
	var out bytes.Buffer
	all := strings.Fields("-only keelson -rounds 1 -objects 10 -callers 4 -connections 2 -rest 0 " + args)
	err := run(t.Context(), append(all, "-keelson", program.Path(t), "-dir", t.TempDir()), &out, io.Discard)
	for _, row := range rows {
		if !regexp.MustCompile(`\| ` + row + ` \| [0.]*[1-9]`).Match(out.Bytes()) {
			t.Errorf("no figure for %q (%v) in:\n%s", row, err, &out)
		}
	}
	return err
}

func TestATinyClusterIsMeasuredAndRestarted(t *testing.T) {
	if err := runTiny(t, "-scale 3 -scale-pods 4 -slow-clients 3 -slow-time 10ms", "Pod status patch: p99, ms",
		"List of all Pods, protobuf: p99, ms", "3 slow clients, JSON: peak memory beside that, times", "Time to ready after a kill, ms",
	); err != nil {
		t.Fatal(err)
	}
}

func TestAServerIsStoppedAtTheCeiling(t *testing.T) {
	if err := runTiny(t, "-scale 3 -ceiling 1Mi"); !errors.Is(err, errOverCeiling) {
		t.Fatalf("got %v", err)
	}
}

func TestATinyStoreGrowsInEachDimension(t *testing.T) {
	if err := runTiny(t, "-growth 10", "1000 objects", "10 watchers", "10 workspaces", "10 definitions", "500 changes"); err != nil {
		t.Fatal(err)
	}
}

func TestATinySoakGetsAsFarAsItsVerdict(t *testing.T) {
	// No server is flat in its first second.
	err := runTiny(t, "-soak 600ms -soak-rate 400 -soak-history 64Ki", "Goroutines", "Open files", "Write-ahead log, MB")
	if err != nil && !errors.Is(err, errNotFlat) {
		t.Fatal(err)
	}
}

func TestASoakFailsOnGrowthButNotOnItsWarmUpOrASpike(t *testing.T) {
	const historyCap = 32
	for name, c := range map[string]struct {
		memory, history []float64
		fault           string
	}{
		"flat after a warm-up":  {memory: []float64{1, 50, 90, 100, 100, 100, 100, 104, 104}},
		"a spike":               {memory: []float64{100, 100, 100, 100, 100, 100, 100, 900, 100}},
		"a leak":                {memory: []float64{100, 102, 104, 106, 108, 110, 112, 114, 116}, fault: "Resident memory, MB grows"},
		"history below its cap": {history: []float64{1, 2, 3, 20, 20, 20, 20, 20, 20}, fault: "not at its cap"},
	} {
		gauges := soakGauges()
		for _, g := range gauges {
			g.samples = slices.Repeat([]float64{historyCap}, 9)
		}
		copy(gauges[0].samples, c.memory)
		copy(gauges[len(gauges)-1].samples, c.history)
		err := judgeSoak(io.Discard, gauges, historyCap)
		if (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%s: got %v, want %q", name, err, c.fault)
		}
	}
}

func TestAKubeletRefusesAnEventThatComesTwiceAndMissesOneThatIsLost(t *testing.T) {
	e, err := newEncoding("json")
	if err != nil {
		t.Fatal(err)
	}
	k := &kubelet{client: &client{encoding: e}}
	for i := range 3 {
		k.expect("ADDED", serial(i))
	}
	err = k.receive(strings.NewReader("ADDED " + serial(2) + "\nADDED " + serial(0) + "\nADDED " + serial(0) + "\n"))
	if errors.Is(err, io.EOF) || k.lacking() != 1 {
		t.Errorf("it lacks %d events, and ended with %v", k.lacking(), err)
	}
}
