package ownership

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/internal/kinds/crd"
	"github.com/keelson-io/keelson/kind"
)

const gadgetDefinition = `
spec:
  group: a.example
  scope: Cluster
  names: {kind: Gadget, plural: gadgets}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          status: {type: object, properties: {replicas: {type: integer}}}
          spec:
            type: object
            properties:
              replicas: {type: integer, default: 1, nullable: true}
              selector:
                type: object
                x-kubernetes-map-type: atomic
                properties: {matchLabels: &labels {type: object, additionalProperties: {type: string}}}
              strategy: {type: object, x-kubernetes-preserve-unknown-fields: true}
              template:
                type: object
                properties:
                  metadata:
                    type: object
                    properties: {labels: *labels, finalizers: {type: array, x-kubernetes-list-type: set, items: {type: string}}}
                  spec:
                    type: object
                    properties:
                      containers:
                        type: array
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys: [name]
                        items:
                          type: object
                          properties:
                            name: {type: string}
                            image: {type: string, default: none}
                            args: {type: array, items: {type: string}}
                            ports:
                              type: array
                              x-kubernetes-list-type: map
                              x-kubernetes-list-map-keys: [protocol, containerPort]
                              items:
                                type: object
                                properties: {containerPort: {type: integer}, protocol: {type: string, default: TCP}, name: {type: string}}
`

// configurer makes configurations that fit both a Deployment and a Gadget. Its two sources let a manager repeat
// its fields with other values.
type configurer struct{ fields, values *rand.Rand }

func (c configurer) some(members map[string]any) map[string]any {
	for _, name := range slices.Sorted(maps.Keys(members)) {
		switch chance := c.fields.Intn(40); {
		case chance < 14:
			delete(members, name)
		case chance == 14:
			members[name] = nil
		case chance == 15 && c.values.Intn(3) == 0:
			members[name] = c.stray()
		}
	}
	return members
}

// stray returns a value that mostly has the wrong type, unless the schema leaves that open.
func (c configurer) stray() any {
	values := []any{"x", int64(1), 1.0, 1.5, true, []any{}, []any{nil}, []any{"x", "x"}, map[string]any{}, map[string]any{"x": []any{true}}}
	return values[c.values.Intn(len(values))]
}

func (c configurer) text() string { return []string{"a", "a", "b", "<é>"}[c.values.Intn(4)] }

func (c configurer) labels() any {
	return c.some(map[string]any{"a": c.text(), "b<": c.text(), "c": "same"})
}

func (c configurer) list(item func(key string) any) any {
	items := []any{}
	for _, i := range c.fields.Perm(3)[:c.fields.Intn(4)] {
		items = append(items, item([]string{"x/a", "x/b", "x/<c"}[i]))
	}
	return items
}

func (c configurer) configuration(k *kind.Kind) map[string]any {
	set := func(key string) any { return key }
	port := func(key string) any {
		members := c.some(map[string]any{"name": c.text(), "protocol": "UDP"})
		members["containerPort"] = map[string]int64{"x/a": 443, "x/b": 80, "x/<c": 80}[key]
		return members
	}
	container := func(key string) any {
		members := c.some(map[string]any{"image": c.text(), "args": c.list(func(string) any { return c.text() }), "ports": c.list(port)})
		members["name"] = key
		return members
	}
	metadata := c.some(map[string]any{"labels": c.labels(), "finalizers": c.list(set), "creationTimestamp": nil})
	config := c.some(map[string]any{
		"status": c.some(map[string]any{"replicas": c.values.Int63n(2)}),
		"spec": c.some(map[string]any{
			"replicas": c.values.Int63n(2),
			"selector": c.some(map[string]any{"matchLabels": c.labels()}),
			"strategy": c.some(map[string]any{"type": c.text(), "rollingUpdate": c.some(map[string]any{"maxSurge": c.values.Int63n(2)})}),
			"template": c.some(map[string]any{
				"metadata": c.some(map[string]any{"labels": c.labels(), "finalizers": c.list(set)}),
				"spec":     c.some(map[string]any{"containers": c.list(container)}),
			}),
		}),
	})
	metadata["name"], config["apiVersion"], config["kind"], config["metadata"] = "one", k.APIVersion(), k.Kind, metadata
	return config
}

func defined(text string) *kind.Kind {
	definition := must(yaml.YAMLToJSON([]byte(text)))
	return must(crd.ReadOutline(func() []byte { return definition }, 1)).Kinds(crd.Converters{})[0]
}

func TestDirectAppliesEqualTheLibrarys(t *testing.T) {
	for _, k := range []*kind.Kind{defined(gadgetDefinition), deployments()} {
		t.Run(k.Kind, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { compareApplies(t, k) }) })
	}
}

func compareApplies(t *testing.T, k *kind.Kind) {
	const seeds, steps = 100, 8
	trackers, direct := []*Tracker{track(t, k, ""), track(t, k, ""), track(t, k, "status")}, 0
	for seed := range int64(seeds) {
		random := rand.New(rand.NewSource(seed))
		live := trackers[0].blank
		for step := range steps {
			// A manager mostly keeps to its fields.
			who := random.Intn(min(step+1, 1+int(seed%3)))
			tracker, manager := trackers[who], fmt.Sprint("m", who)
			fields := rand.New(rand.NewSource(seed*100 + int64(10*who+random.Intn(5)/4)))
			config := configurer{fields, random}.configuration(k)

			got := tracker.applyDirectly(must(tracker.family()), live, runtime.DeepCopyJSON(config), manager)
			applied, err := must(tracker.library(t.Context())).Apply(live, &unstructured.Unstructured{Object: config}, manager, got == nil)
			if err != nil && got == nil {
				continue
			}
			if got != nil {
				direct++
				if diff := cmp.Diff(string(must(yaml.Marshal(applied))), string(must(yaml.Marshal(got)))); err != nil || diff != "" {
					t.Fatalf("seed %d, step %d: %s applied\n%s\nto\n%s\n%v %s",
						seed, step, manager, must(json.Marshal(config)), must(json.Marshal(live)), err, diff)
				}
			}
			live = applied.(kind.Object)
			live.SetUID("uid")
			time.Sleep(time.Duration(random.Intn(2)) * time.Second)
		}
	}
	t.Logf("%d of %d applies were direct", direct, seeds*steps)
	if direct < seeds*steps/3 {
		t.Errorf("only %d of %d applies were direct", direct, seeds*steps)
	}
}

func TestFieldsMeetAlsoWhereOneHoldsTheOther(t *testing.T) {
	for other, want := range map[fieldSet]bool{
		`{"f:a":{"f:b":{}}}`:          true,
		`{"f:a":{"f:b":{"f:c":{}}}}`:  true, // It was written when b was not yet atomic.
		`{"f:a":{".":{},"f:c":{}}}`:   false,
		`{"f:b":{}}`:                  false,
		`{"f:a":{"f:c":{}} malformed`: true,
	} {
		if got := other.meets(`{"f:a":{"f:b":{}}}`); got != want {
			t.Errorf("%s: got %v", other, got)
		}
	}
}
