package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/graph"
	"github.com/keelson-io/keelson/internal/servertest"
)

// describer makes objects in the namespace "default", and describes them.
type describer struct {
	*servertest.Server
	t *testing.T
}

func newDescriber(t *testing.T) describer {
	t.Parallel()
	return describer{servertest.Start(t, keelson.Config{Controllers: []string{"none"}, DisabledAdmission: []string{"ServiceAccount"}}), t}
}

// add returns an owner reference to the new object.
func (d describer) add(version, plural, object string) string {
	d.t.Helper()
	prefix := "/apis/" + version
	if version == "v1" {
		prefix = "/api/v1"
	}
	made := d.Must(201, "POST", prefix+"/namespaces/default/"+plural, object, "Content-Type: application/yaml")
	return fmt.Sprintf(`{"apiVersion": %q, "kind": %q, "name": %q, "uid": %q}`,
		version, made.At("kind"), made.At("metadata.name"), made.At("metadata.uid"))
}

func (d describer) patch(path, patch string) {
	d.Must(200, "PATCH", path, patch, "Content-Type: application/merge-patch+json")
}

func (d describer) run(as, line string) (string, error) {
	config, err := clientcmd.Load(d.Kubeconfig())
	if err != nil {
		d.t.Fatal(err)
	}
	for _, user := range config.AuthInfos {
		user.Impersonate = as
	}
	file := filepath.Join(d.t.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(*config, file); err != nil {
		d.t.Fatal(err)
	}
	var out strings.Builder
	command := describeCommand()
	command.SilenceUsage, command.SilenceErrors = true, true
	command.SetOut(&out)
	command.SetArgs(append(strings.Fields(line), "--kubeconfig", file))
	err = command.ExecuteContext(d.t.Context())
	return out.String(), err
}

func (d describer) want(line, want string) {
	d.t.Helper()
	got, err := d.run("", line)
	if err != nil {
		got += "error: " + err.Error()
	}
	if diff := gocmp.Diff(strings.TrimSpace(want), strings.TrimSpace(got)); diff != "" {
		d.t.Errorf("describe %s:\n%s\n%s", line, got, diff)
	}
}

func TestDescribeMakesTheBrokenLeafStandOut(t *testing.T) {
	d := newDescriber(t)
	const pod = `{containers: [{name: c, image: i, envFrom: [{secretRef: {name: db}}, {configMapRef: {name: tuning, optional: true}}]}],
		volumes: [{name: v, configMap: {name: pages}}]}`
	const workload = `spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}`
	d.add("v1", "configmaps", "{metadata: {name: pages}}")
	web := d.add("apps/v1", "deployments", "{metadata: {name: web}, "+workload+"}")
	set := d.add("apps/v1", "replicasets", "{metadata: {name: web-1, ownerReferences: ["+web+"]}, "+workload+"}")
	one := d.add("v1", "pods", "{metadata: {name: web-1-a, ownerReferences: ["+set+"]}, spec: "+pod+"}")
	d.add("autoscaling/v1", "horizontalpodautoscalers",
		"{metadata: {name: web}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}")
	d.patch("/api/v1/namespaces/default/pods/web-1-a/status",
		`{"status":{"conditions":[{"type":"PodScheduled","status":"True"},{"type":"Ready","status":"False","reason":"ContainersNotReady"}]}}`)
	for i, event := range []struct {
		age          time.Duration
		kind, reason string
	}{{20 * time.Minute, "Warning", "Failed"}, {2 * time.Hour, "Warning", "Old"}, {0, "Normal", "Pulled"}} {
		d.add("v1", "events", fmt.Sprintf(`{metadata: {name: e%d}, involvedObject: %s, type: %s, reason: %s, count: 7, lastTimestamp: %q,
			message: "secret db\e[2J\nnot found"}`, i, strings.Replace(one, "{", "{namespace: default, ", 1), event.kind, event.reason,
			time.Now().Add(-event.age).Format(time.RFC3339)))
	}
	d.want("deploy/web", `
deployment/web
└─ replicaset/web-1  (owned)
   └─ ✗ pod/web-1-a  Pending  (owned)
      │  PodScheduled=True
      │  ✗ Ready=False ContainersNotReady
      │  ! Failed, 20m ago, 7×: secret db\x1b[2J\nnot found
      ├─ ✗ secret/db  DANGLING: it does not exist  (spec.containers[0].envFrom[0].secretRef)
      ├─ configmap/tuning  DANGLING: it does not exist  (spec.containers[0].envFrom[1].configMapRef, optional)
      └─ configmap/pages  (spec.volumes[0].configMap)

Above deployment/web:
└─ horizontalpodautoscaler/web  (by its spec.scaleTargetRef)

Broken: secret/db: it does not exist`)
	d.want("secret db --since 0 --depth 2", `
✗ secret/db  DANGLING: it does not exist

Above secret/db:
└─ ✗ pod/web-1-a  Pending  (by its spec.containers[0].envFrom[0].secretRef)
   │  PodScheduled=True
   │  ✗ Ready=False ContainersNotReady
   └─ replicaset/web-1  (not all followed)  (owner)

Broken: secret/db: it does not exist

Note: some edges were not followed: the limits are a depth of 2 and 200 objects
error: secret/db in the namespace default: it does not exist`)

	t.Log("to one who may not read Secrets, a missing one looks like any other")
	d.add("rbac.authorization.k8s.io/v1", "roles", `{metadata: {name: ann}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`)
	d.add("rbac.authorization.k8s.io/v1", "rolebindings", "{metadata: {name: ann}, roleRef: {kind: Role, name: ann}, subjects: [{kind: User, name: ann}]}")
	text, err := d.run("ann", "pod/web-1-a -o json")
	var g graph.Graph
	if err := cmp.Or(err, json.Unmarshal([]byte(text), &g)); err != nil {
		t.Fatal(err)
	}
	if len(g.Nodes) != 5 || len(g.Edges) != 4 || len(g.Notes) != 2 || g.Nodes[0].Warnings != nil {
		t.Errorf("got %s", text)
	}
	for _, n := range g.Nodes[1:] {
		if n.State != graph.Forbidden || n.Broken {
			t.Errorf("%s is %s", n.ID, n.State)
		}
	}
	d.add("apps/v1", "replicasets", "{metadata: {name: old}, "+strings.NewReplacer("{selector", "{replicas: 0, selector",
		"{containers", "{serviceAccountName: gone, containers").Replace(workload)+"}")
	d.want("rs/old", "replicaset/old\n└─ serviceaccount/gone  DANGLING: it does not exist  (spec.template.spec.serviceAccountName)")
	d.want("rolebinding/ann", "rolebinding/ann\n└─ role/ann  (roleRef)")
}

func TestDescribeSurvivesCyclesAndOwnersThatHaveGone(t *testing.T) {
	d := newDescriber(t)
	a := d.add("v1", "configmaps", "{metadata: {name: a}}")
	b := d.add("v1", "configmaps", "{metadata: {name: b, ownerReferences: ["+a+"]}}")
	d.patch("/api/v1/namespaces/default/configmaps/a", `{"metadata":{"ownerReferences":[`+b+`,
		{"apiVersion":"v1","kind":"ConfigMap","name":"b","uid":"earlier"}, {"apiVersion":"x.y/v1","kind":"Gone","name":"\"c\\","uid":"c"}]}}`)
	d.want("cm/a", `
configmap/a
└─ configmap/b  (owned)
   └─ configmap/a  (owned)  see above

Above configmap/a:
├─ configmap/b  (owner)
│  └─ configmap/a  (owner)  see above
├─ ✗ configmap/b  DANGLING: another object has taken its name  (owner)
└─ ✗ gone/"c\  DANGLING: the server has no such resource  (owner)

Broken: gone/"c\: the server has no such resource
Broken: configmap/b: another object has taken its name`)
	d.want("cm/a -o dot --limit 3", `
digraph keelson {
	rankdir=LR;
	node [shape=box];
	n0 [label="configmap/a", penwidth=2];
	n1 [label="configmap/b"];
	n2 [label="gone/\"c\\\ndangling: the server has no such resource", style=dashed, color=red, fontcolor=red];
	n0 -> n1 [label="owns"];
	n1 -> n0 [label="owns"];
	n2 -> n0 [label="owns"];
	label="some edges were not followed: the limits are a depth of 10 and 3 objects";
}`)
	for line, want := range map[string]string{
		"cm/none": "does not exist", "cm": "name one object", "cats/tom": "doesn't have a resource type", "bindings/a": "cannot be read",
		"cm/a --limit 0": "from 1 to", "cm/a --depth -1": "negative", "cm/a -o yaml": "json or dot",
	} {
		if out, err := d.run("", line); out != "" || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("describe %s: got %q and %v, want %q", line, out, err, want)
		}
	}
}

func TestAGraphHasWhatLiesAboveAndBelowItsRoot(t *testing.T) {
	d, random := newDescriber(t), rand.New(rand.NewPCG(1, 2))
	const size = 16
	var names, references [size]string
	for i := range size {
		names[i] = fmt.Sprint("m", i)
		references[i] = d.add("v1", "configmaps", "{metadata: {name: "+names[i]+"}}")
	}
	var owns [size][size]bool
	for i := range size {
		var owners []string
		for _, owner := range random.Perm(size)[:random.IntN(3)] {
			owns[owner][i], owners = true, append(owners, references[owner])
		}
		d.patch("/api/v1/namespaces/default/configmaps/"+names[i], `{"metadata":{"ownerReferences":[`+strings.Join(owners, ",")+`]}}`)
	}
	for via := range size {
		for i := range size * size {
			owns[i/size][i%size] = owns[i/size][i%size] || owns[i/size][via] && owns[via][i%size]
		}
	}
	for root := range size / 2 {
		want, limit := map[string]bool{}, 1+random.IntN(size)
		for i := range size {
			if i == root || owns[root][i] || owns[i][root] {
				want[names[i]] = true
			}
		}
		text, err := d.run("", fmt.Sprintf("cm/%s --depth %d --limit %d -o json", names[root], size, limit))
		var g graph.Graph
		if err := cmp.Or(err, json.Unmarshal([]byte(text), &g)); err != nil {
			t.Fatal(err)
		}
		tree := string(g.Tree(time.Now()))
		if len(g.Nodes) != min(len(want), limit) || (g.Notes != nil) != (limit < len(want)) ||
			slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return !want[n.Name] || !strings.Contains(tree, "/"+n.Name) }) {
			t.Errorf("want %d of %v, got:\n%s", limit, want, tree)
		}
	}
}
