//go:build unix

package controller_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/controller/controllertest"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkWatchingAWrite creates objects on a server with all controllers and on one with none, by turns so
// that both meet the same noise. The CPU time includes the client's, which the difference cancels.
// It reports medians of the rounds, because a collection of the shared heap falls on one side by chance.
func BenchmarkWatchingAWrite(b *testing.B) {
	const writers, writes = 16, 16
	for resource, body := range map[string]string{
		"configmaps": `{"metadata":{"generateName":"c-"%s},"data":{"key":"value"}}`,
		"pods": `{"metadata":{"generateName":"p-","labels":{"app":"web"}%s},"spec":{"containers":[{"name":"web","image":"web:1",
			"ports":[{"containerPort":80}],"env":[{"name":"A","value":"a"},{"name":"B","value":"b"}],
			"readinessProbe":{"httpGet":{"port":80}},
			"resources":{"requests":{"cpu":"1","memory":"1Gi"}},
			"volumeMounts":[{"name":"v","mountPath":"/v"}]}],"volumes":[{"name":"v"}]}}`,
	} {
		b.Run(resource, func(b *testing.B) {
			var spent [2][]time.Duration
			var extra []time.Duration
			var write [2]func()
			for i, controllers := range []string{"none", "*"} {
				c := controllertest.Start(b, controllers)
				uid := c.Create("/api/v1/namespaces/default/secrets", "metadata: {name: owner}").At("metadata.uid")
				owned := fmt.Sprintf(body, `,"ownerReferences":[{"apiVersion":"v1","kind":"Secret","name":"owner","uid":"`+uid+`"}]`)
				write[i] = func() {
					for range writes {
						if reply := c.Do(http.MethodPost, "/api/v1/namespaces/default/"+resource, owned); reply.Code != http.StatusCreated {
							b.Errorf("%s", reply.Body)
						}
					}
				}
			}
			for b.Loop() {
				for i := range write {
					began := cpuTime(b)
					var writing sync.WaitGroup
					for range writers {
						writing.Go(write[i])
					}
					writing.Wait()
					time.Sleep(25 * time.Millisecond) // The last batch of events counts too.
					spent[i] = append(spent[i], cpuTime(b)-began)
				}
				extra = append(extra, spent[1][len(extra)]-spent[0][len(extra)])
			}
			each := func(rounds []time.Duration) float64 {
				slices.Sort(rounds)
				return float64(rounds[len(rounds)/2].Microseconds()) / (writers * writes)
			}
			b.ReportMetric(each(spent[0]), "µs/write-without")
			b.ReportMetric(each(spent[1]), "µs/write-with")
			b.ReportMetric(each(extra), "µs/write-extra")
		})
	}
}
