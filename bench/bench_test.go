package main

import (
	"bytes"
	"compress/flate"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/keelson-io/keelson/internal/testenv"
)

var program testenv.Keelson

func TestMain(m *testing.M) {
	floodIfAsked()
	serveFloorIfAsked()
	defer program.Remove()
	m.Run()
}

func TestATinyRoundMeasuresEveryWorkloadOnKeelson(t *testing.T) {
	if runtime.GOOS != "linux" {
		testenv.Missing(t, "Linux")
	}
	var out bytes.Buffer
	args := strings.Fields("-only keelson -rounds 1 -objects 20 -callers 4 -connections 2 -lone 2 " +
		"-watchers 5 -writes 3 -rate 1000 -rest 0 -definitions 2 -workspaces 3 -crowd 10 -flood-time 200ms")
	// The trial of envtest would have to build another module, and the stores need their servers, so .ci/run tries those.
	chosen := slices.DeleteFunc(workloadNames(), func(name string) bool { return name == "envtest" || name == "postgres" || name == "etcd" })
	args = append(args, "-keelson", program.Path(t))
	if err := run(t.Context(), append(args, "-workloads", strings.Join(chosen, ","), "-dir", t.TempDir()), &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	rows := []string{"time to ready, first start, ms", "resident memory, loaded, MB", "Pod create, JSON: median, ms", "get, protobuf, µs"}
	for _, w := range workloads() {
		rows = append(rows, w.title+", JSON, µs", w.title+", protobuf, µs")
	}
	for _, w := range customWorkloads() {
		rows = append(rows, w.title+", JSON, µs")
	}
	rows = append(rows, "resident memory added by 2 large definitions, with discovery and OpenAPI, MB")
	for _, f := range floods() {
		rows = append(rows, f.title+": its p99 meanwhile, ms")
	}
	rows = append(rows, "ConfigMap get, spread over 3 workspaces, µs", "time to ready with 3 workspaces, ms")
	for _, row := range rows {
		if !regexp.MustCompile(`\| ` + row + ` \| [0.]*[1-9]`).Match(out.Bytes()) {
			t.Errorf("no figure for %q in:\n%s", row, &out)
		}
	}
}

func TestALargeDefinitionHasTheMeasuresOfGatewayAPIs(t *testing.T) {
	definition := largeDefinition(7)
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestSpeed)
	if _, err := w.Write(definition); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	size, rules := len(definition), bytes.Count(definition, []byte(`"rule"`))
	if size < 61_000 || size > 65_000 || rules != 26 || packed.Len() < size/4 {
		t.Errorf("it has %d bytes, %d when deflated, and %d rules", size, packed.Len(), rules)
	}
}

func TestVerifyCountsTextsWhereverReadsDivideThem(t *testing.T) {
	const body = "serial=1 ab serial=2 serial ab serial=3"
	for size := len("serial=") + 1; size < len(body)+2; size++ {
		for times, valid := range map[int]bool{2: false, 3: true, 4: false} {
			expected := get("").expecting("serial=", times).expecting("ab", 2).expected
			err := verify(iotest.DataErrReader(strings.NewReader(body)), make([]byte, size), expected)
			if (err == nil) != valid {
				t.Errorf("buffer of %d, expecting %d: got %v", size, times, err)
			}
		}
	}
}

func TestAWatcherRefusesAnEventThatIsLostOrRepeated(t *testing.T) {
	e, err := newEncoding("json")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		events []int
		valid  bool
	}{{[]int{0, 1, 2}, true}, {[]int{0, 2}, false}, {[]int{0, 1, 1, 2}, false}, {[]int{0, 1}, false}} {
		var stream strings.Builder
		for _, i := range c.events {
			stream.WriteString("ADDED " + serial(i) + "\n")
		}
		err := newBroadcast(&client{encoding: e}, 1, 3).receive(strings.NewReader(stream.String()), 0)
		if (err == nil) != c.valid {
			t.Errorf("events %v: got %v", c.events, err)
		}
	}
}

func TestRatiosAreOfMediansAndFavourTheBetterSide(t *testing.T) {
	keelson, reference := []float64{10, 90, 20}, []float64{100, 50, 700}
	for _, c := range []struct {
		measure       measure
		ratio, target string
	}{
		{measure{table: cpuTable, target: 5}, "5.00", "5, met"},
		{measure{table: cpuTable, target: 7}, "5.00", "7, **missed**"},
		{measure{table: throughputTable}, "0.200", ""},
	} {
		if ratio, target := c.measure.judge(keelson, reference); ratio != c.ratio || target != c.target {
			t.Errorf("%+v: got %q and %q, want %q and %q", c.measure, ratio, target, c.ratio, c.target)
		}
	}
}

func TestTheChartHasABarForEachRatioWithATargetAndMarksAMiss(t *testing.T) {
	all := &results{}
	for name, target := range map[string]float64{"met & more": 8, "missed": 30, "no target": 0} {
		all.add(keelsonSide, measure{cpuTable, name, "µs", target}, 1)
		all.add(referenceSide, measure{cpuTable, name, "µs", target}, 10)
	}
	var drawn struct {
		Bars []struct {
			Width string `xml:"width,attr"`
			Fill  string `xml:"fill,attr"`
		} `xml:"rect"`
	}
	testenv.Must(t, xml.Unmarshal(all.chart(), &drawn))
	if bars := drawn.Bars[1:]; len(bars) != 2 || bars[0].Width != "240.0" || bars[0].Fill == bars[1].Fill {
		t.Errorf("got %v", bars)
	}
}

func TestBadFlagsNameTheWayOut(t *testing.T) {
	for args, want := range map[string]string{
		"":                             "-reference",
		"-only both":                   "keelson or reference",
		"-only keelson -rounds 0":      "at least 1",
		"-only keelson -workloads put": "pod-create",
		"-only keelson -encodings xml": "protobuf",
	} {
		if _, err := parseFlags(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want a mention of %q", args, err, want)
		}
	}
}

func TestATinyFleetWeathersBothStorms(t *testing.T) {
	if runtime.GOOS != "linux" {
		testenv.Missing(t, "Linux")
	}
	var out bytes.Buffer
	plot := filepath.Join(t.TempDir(), "storms.svg")
	args := strings.Fields("-nodes 3 -pods-per-node 2 -node-rest 10ms -connections 2")
	if err := run(t.Context(), append(args, "-keelson", program.Path(t), "-plot", plot, "-dir", t.TempDir()), &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	for _, row := range []string{`every Pod fails: time to settle, s \| [0.]*[1-9]`, `restarts: time to settle, s \| [0.]*[1-9]`, `Unknown, in all \| 0[.0]* \| 0[.0]* \|`} {
		if !regexp.MustCompile(row).Match(out.Bytes()) {
			t.Errorf("no %q in:\n%s", row, &out)
		}
	}
	var drawn struct {
		Lines []struct{} `xml:"g>polyline"`
	}
	text, err := os.ReadFile(plot)
	if err := errors.Join(err, xml.Unmarshal(text, &drawn)); err != nil || len(drawn.Lines) != 4 {
		t.Errorf("the plot has %d lines: %v", len(drawn.Lines), err)
	}
}
