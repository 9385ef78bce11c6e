//go:build scenario && linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/testenv"
)

func TestADeploymentRollsOutBehindNATAndLosesNothingToACut(t *testing.T) {
	t.Parallel()
	manager, scheduler := testenv.Program(t, "kube-controller-manager"), testenv.Program(t, "kube-scheduler")
	s := newSite(t).join("cri")
	const alone = `--kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false`
	s.server.start(s.command("exec %s %s --controllers deployment,replicaset,nodelifecycle", manager, alone))
	s.server.start(s.command("exec %s %s", scheduler, alone))

	eventually(t, "the agent listens", func() bool {
		conn, err := s.node.dial(t.Context(), "tcp", nodeIP+":10250")
		return err == nil && conn.Close() == nil
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := s.server.dial(ctx, "tcp", nodeIP+":10250"); !errors.Is(err, context.DeadlineExceeded) && !os.IsTimeout(err) {
		t.Fatalf("a connection to the node was not dropped: %v", err)
	}

	manifest, _ := filepath.Abs("testdata/web.yaml")
	s.sh(t, "kubectl apply -f %s; kubectl rollout status deployment web --timeout 3m", manifest)
	pods, err := s.client.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})
	testenv.Must(t, err)
	name := pods.Items[0].Name
	s.shows(t, "kubectl logs "+name, "line 1\n")
	wantIn(t, s.sh(t, "echo in | kubectl exec -i %s -- sh -c 'cat - /tmp/index.html; exit 3' || echo code $?", name), "in\nhello\n", "code 3")
	forward := s.server.start(s.command("exec kubectl port-forward %s 8000:8080", name))
	eventually(t, "the port is forwarded", func() bool { return strings.Contains(forward.log(), "Forwarding") })
	wantIn(t, s.sh(t, "busybox wget -qO- http://127.0.0.1:8000/"), "hello")
	follow := s.server.start(s.command("exec kubectl logs -f %s", name))
	lines := func() int { return strings.Count(follow.log(), "\n") }
	eventually(t, "the log is followed", func() bool { return lines() > 0 })

	// Both sides go on while the link is cut: the Pods with their output, and the cluster with a third replica.
	s.cut()
	s.sh(t, "kubectl scale deployment web --replicas 3")
	written := func() int {
		text, _ := os.ReadFile(filepath.Join(s.dir, "node", "pods", string(pods.Items[0].UID), "logs", "web", "0.log"))
		return strings.Count(string(text), "\n")
	}
	before := written()
	eventually(t, "the Pod has written on", func() bool { return written() > before+10 })
	if status := s.sh(t, "kubectl get deployment web -o jsonpath={.status.readyReplicas}"); status != "2" || lines() > before {
		t.Fatalf("the link is not cut: %s replicas are ready, and %d lines have come", status, lines()-before)
	}
	s.heal()
	s.sh(t, "kubectl rollout status deployment web --timeout 3m")
	for i, line := range strings.Split(strings.TrimSpace(s.shows(t, "kubectl logs "+name)), "\n") {
		if line != fmt.Sprint("line ", i+1) {
			t.Fatalf("line %d of the log is %q", i+1, line)
		}
	}
	s.await(t, name, ready, "restartCount: 0", pods.Items[0].Status.ContainerStatuses[0].ContainerID)

	s.sh(t, "kubectl set env deployment web GREETING=again; kubectl rollout status deployment web --timeout 3m")
	s.shows(t, "kubectl exec deployment/web -- cat /tmp/index.html", "again")
	s.sh(t, "kubectl scale deployment web --replicas 0")
	s.drain()
}

func TestPodsOutliveTheLinkAndTheAgentAndTheirPastIsReportedWithItsTimes(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		const untilTold = `until [ -e /shared/stop ]; do sleep 0.1; done; rm /shared/stop`
		s.sh(t, "kubectl create secret generic key --from-literal key=sesame")
		s.create(t, "steady", `containers: [{name: c, args: ["echo began >>/shared/runs; exec sleep 1000"]}]`)
		s.create(t, "job", `{restartPolicy: Never, containers: [{name: c, args: ["`+untilTold+`; exit 42"]}]}`)
		s.create(t, "crash", `containers: [{name: c, args: ["echo $key >>/shared/runs; `+untilTold+`; exit 7"], envFrom: [secretRef: {name: key}]}]`)
		s.create(t, "doomed", `{terminationGracePeriodSeconds: 1, containers: [{name: c, args: [sleep 1000]}]}`)
		steady, job, crash, doomed := s.await(t, "steady", ready), s.await(t, "job", ready), s.await(t, "crash", ready), s.await(t, "doomed", ready)

		s.cut()
		s.agent.stop(syscall.SIGKILL)
		s.sh(t, "kubectl delete pod doomed --force")
		told := time.Now()
		for _, pod := range []*corev1.Pod{job, crash} {
			writeFile(t, s.shared(pod, "stop"), "")
			eventually(t, "the container has ended", func() bool {
				_, err := os.Stat(s.shared(pod, "stop"))
				return err != nil
			})
		}
		// The times of the exit, of the restart and of the report are to be clearly apart.
		time.Sleep(2 * time.Second)
		agentBack := time.Now()
		s.restartAgent(serverAt(6443))
		eventually(t, "the container has restarted with its Secret", func() bool { return s.read(crash, "runs") == "sesame\nsesame\n" })
		time.Sleep(2 * time.Second)
		// What has not been reported yet outlasts a restart too.
		if code := s.agent.stop(syscall.SIGTERM); code != 0 {
			t.Errorf("the agent ended with %d", code)
		}
		healed := time.Now()
		s.restartAgent(serverAt(6443))
		s.heal()

		job = s.await(t, "job", "phase: Failed", "exitCode: 42")
		crash = s.await(t, "crash", ready, "restartCount: 1", "exitCode: 7")
		s.await(t, "steady", ready, "restartCount: 0", steady.Status.ContainerStatuses[0].ContainerID)
		if runs := s.read(steady, "runs"); runs != "began\n" {
			t.Errorf("the steady Pod says %q", runs)
		}
		eventually(t, "the Pod that was deleted meanwhile has gone", func() bool {
			_, err := os.Stat(s.shared(doomed, "."))
			return err != nil
		})
		past := func(pod *corev1.Pod, valid time.Time) string {
			return s.sh(t, "kubectl get --raw /at/%s/valid/%s/api/v1/namespaces/default/pods/%s",
				pod.ResourceVersion, valid.UTC().Format(time.RFC3339Nano), pod.Name)
		}
		wantIn(t, past(job, told), `"phase":"Running"`)
		wantIn(t, past(job, agentBack), `"phase":"Failed"`)
		wantIn(t, past(crash, agentBack), `"restartCount":0`, `"exitCode":7`, `"ready":false`)
		wantIn(t, past(crash, healed), `"restartCount":1`, `"ready":true`)
	})
}

func TestPodsComeBackAfterAPowerCutAndTheAgentFindsAServerThatItHasLearntOf(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		s.create(t, "always", `containers: [{name: c, args: ["echo began >>/shared/runs; exec sleep 1000"]}]`)
		s.create(t, "never", `{restartPolicy: Never, containers: [{name: c, args: ["echo began >>/shared/runs; exec sleep 1000"]}]}`)
		always, never := s.await(t, "always", ready), s.await(t, "never", ready)
		eventually(t, "both have begun", func() bool { return s.read(always, "runs")+s.read(never, "runs") == "began\nbegan\n" })
		eventually(t, "the agent has saved the server's address", func() bool {
			text, _ := os.ReadFile(filepath.Join(s.dir, "node", "endpoints.json"))
			return strings.Contains(string(text), serverIP+":6443")
		})
		s.agent.stop(syscall.SIGKILL)
		if s.node.killAll(); s.containerd != nil {
			s.containerd.stop(syscall.SIGKILL)
			s.containerd.boot()
		}
		s.restartAgent(serverAt(1))
		s.await(t, "always", ready, "restartCount: 1")
		s.await(t, "never", "phase: Failed")
		eventually(t, "only the one has run again", func() bool {
			return s.read(always, "runs") == "began\nbegan\n" && s.read(never, "runs") == "began\n"
		})
	})
}
