package nodeapi

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"

	"github.com/keelson-io/keelson/internal/agent/host"
)

// serveMetrics writes Prometheus text, under the names of a kubelet's /metrics/resource, which metrics-server reads.
func (n Node) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	usage, err := n.Measure(r.Context())
	if err != nil {
		return err
	}
	var text bytes.Buffer
	for _, family := range []struct {
		name, kind, help string
		value            func(host.Figures) float64
	}{
		{"cpu_usage_seconds_total", "counter", "CPU time used", func(f host.Figures) float64 { return f.CPUTime.Seconds() }},
		{"memory_working_set_bytes", "gauge", "Memory in use", func(f host.Figures) float64 { return float64(f.Memory) }},
	} {
		begin := func(of string) {
			fmt.Fprintf(&text, "# HELP %[1]s_%[2]s %[3]s by the %[1]s.\n# TYPE %[1]s_%[2]s %[4]s\n", of, family.name, family.help, family.kind)
		}
		sample := func(of, labels string, value float64) {
			fmt.Fprintf(&text, "%s_%s%s %s %d\n", of, family.name, labels, strconv.FormatFloat(value, 'f', -1, 64), usage.Time.UnixMilli())
		}
		begin("node")
		sample("node", "", family.value(usage.Node))
		begin("pod")
		for _, pod := range usage.Pods {
			var sum float64
			for _, container := range pod.Containers {
				sum += family.value(container.Figures)
			}
			sample("pod", fmt.Sprintf("{namespace=%q,pod=%q}", pod.Namespace, pod.Name), sum)
		}
		begin("container")
		for _, pod := range usage.Pods {
			for _, c := range pod.Containers {
				sample("container", fmt.Sprintf("{container=%q,namespace=%q,pod=%q}", c.Name, pod.Namespace, pod.Name), family.value(c.Figures))
			}
		}
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = text.WriteTo(w)
	return nil
}
