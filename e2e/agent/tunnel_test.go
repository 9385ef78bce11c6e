//go:build scenario && linux

package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/testenv"
)

// blocksOf returns all the blocks of one language on a page.
func blocksOf(t *testing.T, page, language string) (blocks []string) {
	text, err := os.ReadFile("../../docs/" + page)
	testenv.Must(t, err)
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)\n```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, block[1])
	}
	return blocks
}

// useStreams does with kubectl all that the manual says, and the rest over each of kubectl's protocols.
func useStreams(t *testing.T, s *site) {
	testenv.Program(t, "curl")
	s.create(t, "web", `{automountServiceAccountToken: false, containers: [{name: c, stdin: true, ports: [{containerPort: 8080}],
		args: ["echo began; busybox httpd -p 8080 -h /shared; while read line; do echo got $line; done"]}]}`)
	pod := s.await(t, "web", ready)
	writeFile(t, filepath.Join(s.dir, "service.yaml"), fmt.Sprintf(`# A Service with no controller.
{apiVersion: v1, kind: List, items: [
		{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80, targetPort: 8080}]}},
		{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: web, labels: {kubernetes.io/service-name: web}},
		 addressType: IPv4, ports: [{port: 8080}], endpoints: [{addresses: [%s], targetRef: {kind: Pod, name: web}}]}]}`, pod.Status.PodIP))
	s.sh(t, "kubectl apply -f service.yaml; head -c 3000000 /dev/urandom >large")
	eventually(t, "the Pod serves", func() bool {
		output, _ := s.server.run(s.command("kubectl get --raw /api/v1/namespaces/default/pods/web/proxy/none"))
		return strings.Contains(output, "NotFound")
	})
	wantIn(t, s.sh(t, "%s", blocksOf(t, "tunnel.md", "sh")[0]), "Z began\n", "hello\nhello\nhello\nok")

	for port, websockets := range map[int]bool{9001: true, 9002: false} {
		use := fmt.Sprintf("export KUBECTL_REMOTE_COMMAND_WEBSOCKETS=%[1]t KUBECTL_PORT_FORWARD_WEBSOCKETS=%[1]t; ", websockets)
		wantIn(t, s.sh(t, "%s", use+`echo in | kubectl exec -i web -- sh -c 'cat; echo err >&2; exit 3' 2>errors || echo code $?; cat errors
			kubectl cp large web:/shared/large; kubectl cp web:/shared/large back; cmp large back`), "in\ncode 3\nerr\n")

		follow := s.server.start(s.command("exec kubectl logs -f web"))
		eventually(t, "the log is followed", func() bool { return strings.Contains(follow.log(), "began") })
		attach := s.command("%s", use+"exec kubectl attach -i web")
		input, err := attach.StdinPipe()
		testenv.Must(t, err)
		attached, heard := s.server.start(attach), fmt.Sprint("got ", port)
		eventually(t, "attach and the log show the answer", func() bool {
			_, _ = fmt.Fprintln(input, port)
			return strings.Contains(attached.log(), heard) && strings.Contains(follow.log(), heard)
		})

		forward := s.server.start(s.command(use+"exec kubectl port-forward web %d:8080", port))
		eventually(t, "the port is forwarded", func() bool { return strings.Contains(forward.log(), "Forwarding from") })
		s.sh(t, "for i in 1 2; do curl -sf http://127.0.0.1:%d/large | cmp - large; done", port)
	}
}

func TestStreamsAndStatusWorkBehindNATAsTheManualSays(t *testing.T) {
	t.Parallel()
	s := newSite(t).join("process")
	useStreams(t, s)

	steps := blocksOf(t, "node-status.md", "sh")
	eventually(t, "the Pod has figures", func() bool {
		output, _ := s.server.run(s.command("keelson nodes edge --max-age 0s >/dev/null; kubectl top pod web --containers"))
		return regexp.MustCompile(`web +c +\d+m +\d+Mi`).MatchString(output)
	})
	wantIn(t, s.sh(t, "%s", steps[0]), "edge   push", " at "+serverIP+":6443", "pod: web", `"age":"0s"`, "MEMORY(%)")
	s.sh(t, "%s", steps[1])
	eventually(t, "the scraper verifies the node, and is let in", func() bool {
		output, _ := s.node.run(s.command("%s", steps[2]))
		return strings.Contains(output, `container_memory_working_set_bytes{container="c",namespace="default",pod="web"}`)
	})
	s.drain()
}

// The kubelet sees the machine's settings and cgroups read-only. Files of the test's own stand in for the settings that
// it insists on.
const confinedKubelet = `
	mount -t tmpfs run /run; mount -t tmpfs lib /var/lib; mount -t tmpfs log /var/log
	mount --bind /proc/sys /proc/sys
	for path in /proc/sys $(awk '$3 ~ /^cgroup/ {print $2}' /proc/mounts); do mount -o remount,bind,ro $path; done
	for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
		copy=/run/$(basename $setting); cat /proc/sys/$setting >$copy; mount --bind $copy /proc/sys/$setting
	done
	exec kubelet --config kubelet.yaml --kubeconfig kubelet.kubeconfig --hostname-override edge --root-dir "$PWD/kubelet" --cert-dir "$PWD/pki"`

func TestTheRealKubeletKeepsItsLeaseAndIsReachedDirectly(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "kubelet")
	s := newSite(t)
	s.containerd = newContainerd(t, s.server)
	steps := blocksOf(t, "tunnel.md", "sh")
	s.sh(t, "%s", steps[1])
	writeFile(t, filepath.Join(s.dir, "kubelet.yaml"), blocksOf(t, "tunnel.md", "yaml")[0]+fmt.Sprintf(`
containerRuntimeEndpoint: unix://%s
podLogsDir: %s/logs
volumePluginDir: /var/lib/plugins
nodeLeaseDurationSeconds: 4
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
`, s.containerd.socket(), s.dir))
	writeFile(t, filepath.Join(s.dir, "kubelet.sh"), confinedKubelet)
	s.server.start(s.command("exec unshare --mount --uts --propagation private sh -e kubelet.sh"))

	renewals := map[string]bool{}
	eventually(t, "the Lease has been renewed twice", func() bool {
		if lease, err := s.client.CoordinationV1().Leases("kube-node-lease").Get(t.Context(), "edge", metav1.GetOptions{}); err == nil {
			renewals[lease.Spec.RenewTime.String()] = true
		}
		return len(renewals) > 2
	})
	s.sh(t, "kubectl wait --for condition=Ready node/edge --timeout 2m")
	eventually(t, "the server verifies the kubelet, and is let in", func() bool {
		output, _ := s.server.run(s.command("%s; kubectl get --raw /api/v1/nodes/edge/proxy/healthz", steps[2]))
		return strings.HasSuffix(output, "\nok")
	})
	useStreams(t, s)
	s.sh(t, "kubectl delete pod web --grace-period 1 --timeout 2m")
}
