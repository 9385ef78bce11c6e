//go:build scenario && unix

package e2e

import (
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/keelson-io/keelson/balance"
	"github.com/keelson-io/keelson/internal/testenv"
)

// plainAndBalanced returns two clients that both use the first replica while it is well.
func plainAndBalanced(b *testing.B, set replicaSet, endpoints []string) (plain, balanced *kubernetes.Clientset) {
	config := set.config()
	config.Host = endpoints[0]
	plain = kubernetes.NewForConfigOrDie(config)
	testenv.Must(b, balance.Configure(b.Context(), config, balance.Options{Endpoints: endpoints, Policy: balance.LocalFirst}))
	return plain, kubernetes.NewForConfigOrDie(config)
}

// BenchmarkFailover times a read on a connection that has just become a black hole. New connections work at
// once, as they would behind a perfect load balancer, so that the plain client can recover at all.
func BenchmarkFailover(b *testing.B) {
	set := keelsonsOnPostgres(b, 2)
	plain, balanced := plainAndBalanced(b, set, set.endpoints())
	read := func(client *kubernetes.Clientset) {
		_, err := client.CoreV1().Namespaces().Get(b.Context(), "default", metav1.GetOptions{})
		testenv.Must(b, err)
	}
	failover := func(client *kubernetes.Clientset) float64 {
		read(client)
		set[0].network.Blackhole()
		defer time.AfterFunc(20*time.Second, set[0].network.Heal).Stop()
		defer set[0].network.Heal()
		began := time.Now()
		read(client)
		return time.Since(began).Seconds()
	}
	for b.Loop() {
		b.ReportMetric(failover(balanced), "balanced-s")
		b.ReportMetric(failover(plain), "plain-s")
	}
}

// BenchmarkCostOfBalancing takes turns between the two clients, and compares this process's CPU time and the wall clock's.
func BenchmarkCostOfBalancing(b *testing.B) {
	set := keelsonsOnPostgres(b, 3)
	plain, balanced := plainAndBalanced(b, set, []string{set[0].Config.Host, set[1].Config.Host, set[2].Config.Host})
	spent := func() time.Duration {
		var usage syscall.Rusage
		testenv.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	for name, request := range map[string]func(*kubernetes.Clientset) error{
		"get": func(client *kubernetes.Clientset) error {
			_, err := client.CoreV1().Services("default").Get(b.Context(), "kubernetes", metav1.GetOptions{})
			return err
		},
		"list": func(client *kubernetes.Clientset) error {
			_, err := client.RbacV1().ClusterRoles().List(b.Context(), metav1.ListOptions{})
			return err
		},
		"patch": func(client *kubernetes.Clientset) error {
			patch := `{"metadata":{"annotations":{"at":"` + time.Now().Format(time.RFC3339Nano) + `"}}}`
			_, err := client.CoreV1().Namespaces().Patch(b.Context(), "default", "application/merge-patch+json", []byte(patch), metav1.PatchOptions{})
			return err
		},
	} {
		b.Run(name, func(b *testing.B) {
			const turn = 20
			var cpu, wall [2]time.Duration
			for b.Loop() {
				for side, client := range []*kubernetes.Clientset{plain, balanced} {
					before, began := spent(), time.Now()
					for range turn {
						testenv.Must(b, request(client))
					}
					cpu[side], wall[side] = cpu[side]+spent()-before, wall[side]+time.Since(began)
				}
			}
			b.ReportMetric(float64(cpu[0].Microseconds())/float64(turn*b.N), "plain-cpu-µs")
			b.ReportMetric(100*(float64(cpu[1])/float64(cpu[0])-1), "added-cpu-%")
			b.ReportMetric(100*(float64(wall[1])/float64(wall[0])-1), "added-latency-%")
		})
	}
}
