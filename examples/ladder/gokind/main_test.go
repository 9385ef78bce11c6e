package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/keelson-io/keelson/examples/ladder/greeting"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/keelsontest"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(text)
}

func TestAClientCannotTellTheGoKindFromTheDefinition(t *testing.T) {
	for name, rung := range map[string]keelsontest.Option{
		"definition": keelsontest.CRDs("../crd/greetings.yaml"),
		"Go":         keelsontest.Kinds(greeting.Kinds()...),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			greetings := dynamic.NewForConfigOrDie(keelsontest.Start(t, rung)).
				Resource(schema.GroupVersionResource{Group: "ladder.example.com", Version: "v1", Resource: "greetings"}).Namespace("default")
			patch := func(how types.PatchType, body string, subresource ...string) error {
				_, err := greetings.Patch(t.Context(), "hello", how, []byte(body), metav1.PatchOptions{FieldManager: "test"}, subresource...)
				return err
			}
			testenv.Must(t, patch(types.ApplyYAMLPatchType, read(t, "../crd/hello.yaml")))
			testenv.Must(t, patch(types.MergePatchType, `{"spec":{"name":"ignored"},"status":{"message":"said"}}`, "status"))
			testenv.Must(t, patch(types.MergePatchType, `{"spec":{"name":"Ada"},"status":{"message":"ignored"}}`))
			if err := patch(types.MergePatchType, `{"spec":{"name":"Hello"}}`); !apierrors.IsInvalid(err) ||
				!regexp.MustCompile(`spec\.name: .*must differ from the salutation`).MatchString(err.Error()) {
				t.Errorf("the rule gives %v", err)
			}

			list, err := greetings.List(t.Context(), metav1.ListOptions{FieldSelector: "spec.name=Ada"})
			if err != nil || len(list.Items) != 1 {
				t.Fatalf("got %v and %v", list, err)
			}
			got := list.Items[0]
			salutation, _, _ := unstructured.NestedString(got.Object, "spec", "salutation")
			message, _, _ := unstructured.NestedString(got.Object, "status", "message")
			if salutation != "Hello" || message != "said" || got.GetGeneration() != 2 {
				t.Errorf("got %v", got)
			}
		})
	}
}

func TestTheManualShowsThisCodeAndItsCommandsWork(t *testing.T) {
	t.Parallel()
	page, code := read(t, "../../../docs/go-kinds.md"), read(t, "../greeting/greeting.go")+read(t, "main.go")
	blocks := func(language string) [][]string {
		return regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1)
	}
	for _, block := range blocks("go") {
		if !strings.Contains(code, block[1]) {
			t.Errorf("the example does not have:\n%s", block[1])
		}
	}

	testenv.Program(t, "kubectl")
	dir := t.TempDir()
	shell := exec.CommandContext(t.Context(), testenv.Program(t, "sh"), "-e", "-c", blocks("sh")[0][1])
	shell.Dir, shell.Env = "../..", append(os.Environ(), "KUBECONFIG="+start(t, dir), "HOME="+dir)
	output, err := shell.CombinedOutput()
	const want = `(?s)hello created.*SALUTATION.*hello +Hello.*"who":"world".*The word to greet with.*"Hello, world!"`
	if err != nil || !regexp.MustCompile(want).Match(output) {
		t.Errorf("got %v:\n%s", err, output)
	}
}

// start runs the command until the test ends, and returns its kubeconfig.
func start(t *testing.T, dir string) string {
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, dir) }()
	t.Cleanup(func() {
		stop()
		testenv.Must(t, <-ended)
	})
	kubeconfig := filepath.Join(dir, "admin.kubeconfig")
	for len(ended) == 0 {
		if _, err := os.Stat(kubeconfig); err == nil {
			return kubeconfig
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Fatal("the server has ended")
	return ""
}
