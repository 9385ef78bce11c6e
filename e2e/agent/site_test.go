//go:build scenario && linux

package agent

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/internal/testenv"
)

const patience = 2 * time.Minute

var built testenv.Keelson

func TestMain(m *testing.M) {
	defer built.Remove()
	// The tests mostly wait, so more run together than there are cores. The command line still has the last word.
	_ = flag.Set("test.parallel", "4")
	m.Run()
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o644))
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// manual returns the blocks of one language in a section of the agent's page.
func manual(t *testing.T, section, language string) (blocks []string) {
	page, err := os.ReadFile("../../docs/nodes.md")
	testenv.Must(t, err)
	_, text, _ := strings.Cut(string(page), "\n## "+section+"\n")
	text, _, _ = strings.Cut(text, "\n## ")
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)\n```").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, strings.ReplaceAll(block[1], "api.example.com", serverIP))
	}
	if blocks == nil {
		t.Fatalf("the section %q has no %s", section, language)
	}
	return blocks
}

// site is a server, and a node named "edge" behind NAT.
type site struct {
	network
	t          *testing.T
	dir        string
	client     *kubernetes.Clientset
	containerd *containerd
	agent      *daemon
	// flags are those of the agent that do not join it.
	flags string
}

func newSite(t *testing.T) *site {
	s := newEmptySite(t)
	s.serve("memory", "server", 6443)
	s.turnTo(6443)
	return s
}

func newEmptySite(t *testing.T) *site {
	testenv.Program(t, "kubectl")
	testenv.Program(t, "busybox")
	return &site{t: t, dir: t.TempDir(), network: newNetwork(t)}
}

// serve starts a server with a new data directory. Scripts use the kubeconfig in the one named "server".
func (s *site) serve(storage, dataDir string, port int) *daemon {
	server := s.server.start(s.command("exec keelson serve --storage '%s' --data-dir %s --listen %s:%d", storage, dataDir, serverIP, port))
	eventually(s.t, "the server is ready", func() bool {
		_, err := os.Stat(filepath.Join(s.dir, dataDir, "admin.kubeconfig"))
		return err == nil
	})
	return server
}

// turnTo points the site's client at a server.
func (s *site) turnTo(port int) {
	config, err := clientcmd.BuildConfigFromFlags(serverAt(port), s.kubeconfig())
	testenv.Must(s.t, err)
	config.Dial, config.QPS = s.server.dial, -1
	s.client = kubernetes.NewForConfigOrDie(config)
}

func serverAt(port int) string { return fmt.Sprintf("https://%s:%d", serverIP, port) }

func (s *site) kubeconfig() string { return filepath.Join(s.dir, "server", "admin.kubeconfig") }

// command is a script as a user of the site would type it.
func (s *site) command(format string, args ...any) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	s.t.Cleanup(cancel)
	command := exec.CommandContext(ctx, "sh", "-ec", fmt.Sprintf(format, args...))
	command.Dir, command.WaitDelay = s.dir, time.Second
	command.Env = append(os.Environ(), "KUBECONFIG="+s.kubeconfig(), "HOME="+s.dir, "OF_THE_AGENT=1",
		"PATH="+filepath.Dir(built.Path(s.t))+":"+os.Getenv("PATH"))
	return command
}

// sh runs a script on the server's machine.
func (s *site) sh(t *testing.T, format string, args ...any) string {
	t.Helper()
	output, err := s.server.run(s.command(format, args...))
	if err != nil {
		t.Fatalf("%s\nfailed: %v\n%s", fmt.Sprintf(format, args...), err, output)
	}
	return output
}

// shows repeats a script until its output has all the parts. A log may lag behind its container, and a tunnel
// behind the Pods' status.
func (s *site) shows(t *testing.T, script string, parts ...string) (output string) {
	t.Helper()
	shown := false
	defer func() {
		if !shown {
			t.Logf("the last output: %s", output)
		}
	}()
	eventually(t, fmt.Sprintf("%s shows %q", script, parts), func() bool {
		var err error
		output, err = s.server.run(s.command("%s", script))
		shown = err == nil && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(output, part) })
		return shown
	})
	return output
}

// join makes the node with the commands of the manual.
func (s *site) join(runtime string, flags ...string) *site {
	s.flags = "--data-dir node --name edge --runtime " + runtime
	if runtime == "cri" {
		s.containerd = newContainerd(s.t, s.node)
		s.flags += " --cri-socket " + s.containerd.socket()
	}
	steps := manual(s.t, "Joining", "sh")
	s.sh(s.t, "%s", steps[0])
	s.agent = s.node.start(s.command("exec %s %s %s --listen :10250 7>left-open", steps[1], s.flags, strings.Join(flags, " ")))
	eventually(s.t, "the node is Ready", func() bool {
		node, _ := s.client.CoreV1().Nodes().Get(s.t.Context(), "edge", metav1.GetOptions{})
		return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
	})
	// A node may be Ready before its tunnel is open.
	s.shows(s.t, "kubectl get --raw /api/v1/nodes/edge/proxy/healthz", "ok")
	return s
}

// restartAgent gives no token.
func (s *site) restartAgent(server string) {
	s.agent = s.node.start(s.command("exec keelson agent --server %s %s", server, s.flags))
}

// drain deletes all Pods, and requires that the node removes all that they had.
func (s *site) drain() {
	s.sh(s.t, "kubectl delete pods --all --grace-period 1 --wait=false")
	eventually(s.t, "the node has nothing left of its Pods", func() bool {
		left, _ := filepath.Glob(filepath.Join(s.dir, "node", "*", "*"))
		return len(left) == 0
	})
}

// onBoth runs a test with each of the real runtimes.
func onBoth(t *testing.T, test func(t *testing.T, s *site)) {
	t.Parallel()
	for _, runtime := range []string{"process", "cri"} {
		t.Run(runtime, func(t *testing.T) {
			t.Parallel()
			s := newSite(t).join(runtime)
			test(t, s)
			s.drain()
		})
	}
}

// create makes a Pod on the node. Each container gets the image, the emptyDir "shared" at /shared, and if it has
// only args a shell to run them.
func (s *site) create(t *testing.T, name, spec string) {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"colour": "red"}}}
	testenv.Must(t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(spec, "\t", "  ")), &pod.Spec))
	pod.Spec.NodeName = "edge"
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "shared"})
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			c := &list[i]
			if c.Image == "" {
				c.Image = image
			}
			if c.Command == nil && c.Args != nil {
				c.Command = []string{"busybox", "sh", "-c"}
			}
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "shared", MountPath: "/shared"})
		}
	}
	eventually(t, "the service account exists", func() bool {
		_, err := s.client.CoreV1().ServiceAccounts("default").Get(t.Context(), "default", metav1.GetOptions{})
		return err == nil
	})
	_, err := s.client.CoreV1().Pods("default").Create(t.Context(), pod, metav1.CreateOptions{})
	testenv.Must(t, err)
}

// await returns a Pod once the YAML of its status has all the parts.
func (s *site) await(t *testing.T, name string, parts ...string) (pod *corev1.Pod) {
	t.Helper()
	flat, shown := "", false
	defer func() {
		if !shown {
			t.Logf("the status of %s: %s", name, flat)
		}
	}()
	eventually(t, fmt.Sprintf("%s shows %q", name, parts), func() bool {
		pod, _ = s.client.CoreV1().Pods("default").Get(t.Context(), name, metav1.GetOptions{})
		status, _ := yaml.Marshal(pod.Status)
		flat = strings.Join(strings.Fields(string(status)), " ")
		shown = !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(flat, part) })
		return shown
	})
	return pod
}

const ready = `status: "True" type: Ready `

// shared returns the path on the node of a file in a Pod's /shared.
func (s *site) shared(pod *corev1.Pod, name string) string {
	return filepath.Join(s.dir, "node", "pods", string(pod.UID), "volumes", "shared", name)
}

func (s *site) read(pod *corev1.Pod, name string) string {
	text, _ := os.ReadFile(s.shared(pod, name))
	return string(text)
}
