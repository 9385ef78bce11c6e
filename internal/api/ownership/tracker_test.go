package ownership

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/keelson-io/keelson/kind"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func track(t testing.TB, k *kind.Kind, subresource string, others ...*kind.Kind) *Tracker {
	t.Helper()
	tracker, err := New(k, subresource, append(others, k))
	if err != nil {
		t.Fatal(err)
	}
	return tracker
}

func configMaps() *kind.Kind {
	return kind.Stored(kind.Names{GroupVersion: corev1.SchemeGroupVersion, Kind: "ConfigMap"}, kind.Rules[*corev1.ConfigMap]{})
}

func deployments() *kind.Kind {
	return kind.Stored(kind.Names{GroupVersion: appsv1.SchemeGroupVersion, Kind: "Deployment"}, kind.Rules[*appsv1.Deployment]{
		Default: func(d *appsv1.Deployment) { d.Spec.Strategy.Type = "Recreate" },
		Parts:   []kind.Part[*appsv1.Deployment]{{Name: "status", Unowned: []string{"metadata.labels"}}},
		Scale:   &kind.Scale[*appsv1.Deployment]{},
	})
}

// apply takes the members of a configuration, without its apiVersion and kind.
func apply(t *Tracker, live kind.Object, manager, members string, force bool) (kind.Object, error) {
	config := map[string]any{"apiVersion": t.apiVersion, "kind": t.kind.Kind}
	if err := json.Unmarshal([]byte("{"+members+"}"), &config); err != nil {
		panic(err)
	}
	obj, err := t.Apply(context.Background(), live, config, manager, force)
	if err == nil {
		obj.SetUID("uid")
	}
	return obj, err
}

func update[T kind.Object](t *Tracker, live kind.Object, manager string, change func(T)) T {
	obj := live.DeepCopyObject().(T)
	change(obj)
	t.Update(context.Background(), live, obj, manager)
	return obj
}

func expectOwners(t *testing.T, obj kind.Object, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, e := range obj.GetManagedFields() {
		got[strings.TrimSpace(e.Manager+" "+e.Subresource)] = e.FieldsV1.GetRawString()
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestApplyConflictsUnlessForced(t *testing.T) {
	tracker := track(t, configMaps(), "")
	live := must(apply(tracker, nil, "m", `"data":{"a":"1","b":"2"}`, false))
	_, err := apply(tracker, live, "n", `"data":{"a":"9"}`, false)
	if !apierrors.IsConflict(err) || !strings.Contains(err.Error(), `conflict with "m": .data.a`) {
		t.Errorf("got %v", err)
	}
	expectOwners(t, must(apply(tracker, live, "n", `"data":{"a":"9"}`, true)),
		map[string]string{"m": `{"f:data":{"f:b":{}}}`, "n": `{"f:data":{"f:a":{}}}`})
}

func TestWritesLeaveTheLiveObjectAlone(t *testing.T) {
	tracker := track(t, configMaps(), "")
	live := must(apply(tracker, nil, "m", `"data":{"a":"1"}`, false))
	saved := live.DeepCopyObject()
	for _, members := range []string{`"data":{"a":"1"}`, `"data":{"a":"1","b":"2"}`} {
		must(apply(tracker, live, "n", members, false)).(*corev1.ConfigMap).Data["a"] = "changed"
	}
	update(tracker, live, "n", func(c *corev1.ConfigMap) { c.Data["a"] = "2" })
	update(tracker, live, "n", func(c *corev1.ConfigMap) { c.ManagedFields[0].Manager = "edited" })
	if diff := cmp.Diff(saved, live); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(empty(tracker.kind), tracker.blank); diff != "" {
		t.Error(diff)
	}
}

func TestBadConfigurationsAreBadRequests(t *testing.T) {
	tracker := track(t, deployments(), "")
	for _, members := range []string{
		`"colour":"red"`, `"spec":{"replicas":"2"}`, `"spec":{"replicas":1.5}`, `"spec":[]`, `"metadata":"a"`,
		`"apiVersion":"apps/v2"`, `"apiVersion":1`, `"kind":"Pod"`, `"kind":null`,
		`"metadata":{"managedFields":[{"manager":"x"}]}`, `"metadata":{"deletionTimestamp":"noon"}`,
		`"spec":{"template":{"spec":{"containers":[{"name":"a"},{"name":"a"}]}}}`,
		`"spec":{"template":{"spec":{"containers":[null]}}}`,
		`"spec":{"template":{"spec":{"overhead":{"cpu":"much"}}}}`,
	} {
		if _, err := apply(tracker, nil, "m", members, false); !apierrors.IsBadRequest(err) {
			t.Errorf("%s: got %v", members, err)
		}
	}
}

func TestAWriteOwnsOnlyItsPart(t *testing.T) {
	const all = `"metadata":{"labels":{"a":"1"}},"spec":{"replicas":2},"status":{"replicas":1}`
	live := must(apply(track(t, deployments(), ""), nil, "m", all, false))
	if live.(*appsv1.Deployment).Spec.Strategy.Type != "Recreate" {
		t.Error("the result is not defaulted")
	}
	expectOwners(t, must(apply(track(t, deployments(), "status"), live, "c", all, false)), map[string]string{
		"m":        `{"f:metadata":{"f:labels":{"f:a":{}}},"f:spec":{"f:replicas":{}}}`,
		"c status": `{"f:status":{"f:replicas":{}}}`,
	})
}

func TestScalingTakesTheReplicas(t *testing.T) {
	parent := must(apply(track(t, deployments(), ""), nil, "m", `"spec":{"replicas":2,"paused":true}`, false))
	tracker := track(t, deployments(), "scale")
	scale := empty(tracker.kind).(*autoscalingv1.Scale)
	scale.UID, scale.Spec.Replicas, scale.ManagedFields = "uid", 2, tracker.ToScale(parent)
	if _, err := apply(tracker, scale, "n", `"spec":{"replicas":3}`, false); !apierrors.IsConflict(err) {
		t.Errorf("an apply got %v", err)
	}
	scale = update(tracker, scale, "n", func(s *autoscalingv1.Scale) { s.Spec.Replicas = 3 })
	parent.SetManagedFields(tracker.FromScale(parent, scale.ManagedFields))
	expectOwners(t, parent, map[string]string{"m": `{"f:spec":{"f:paused":{}}}`, "n scale": `{"f:spec":{"f:replicas":{}}}`})
}

func TestManagersMeetAcrossVersions(t *testing.T) {
	core := kind.Stored(kind.Names{GroupVersion: corev1.SchemeGroupVersion, Kind: "Event"}, kind.Rules[*corev1.Event]{})
	to := func(e *eventsv1.Event) *corev1.Event { return &corev1.Event{ObjectMeta: e.ObjectMeta, Message: e.Note} }
	from := func(e *corev1.Event) *eventsv1.Event {
		return &eventsv1.Event{ObjectMeta: e.ObjectMeta, Note: e.Message}
	}
	events := kind.Converted(kind.Names{GroupVersion: eventsv1.SchemeGroupVersion, Kind: "Event"},
		kind.Rules[*eventsv1.Event]{}, core, to, from)

	live := from(must(apply(track(t, core, "", events), nil, "m", `"message":"a"`, false)).(*corev1.Event))
	live.SetGroupVersionKind(events.GroupVersionKind())
	tracker := track(t, events, "", core)
	if _, err := apply(tracker, live, "n", `"note":"b"`, false); !apierrors.IsConflict(err) {
		t.Errorf("an apply got %v", err)
	}
	expectOwners(t, update(tracker, live, "n", func(e *eventsv1.Event) { e.Note = "b" }),
		map[string]string{"n": `{"f:note":{}}`})

	live.ManagedFields[0].APIVersion = "events.k8s.io/v0"
	expectOwners(t, must(apply(tracker, live, "n", `"note":"b"`, false)), map[string]string{"n": `{"f:note":{}}`})
}

func TestAClearedRecordStaysClearUntilAnApply(t *testing.T) {
	tracker := track(t, configMaps(), "")
	live := must(apply(tracker, nil, "m", `"data":{"a":"1"}`, false))
	live = update(tracker, live, "n", func(c *corev1.ConfigMap) { c.ManagedFields = []metav1.ManagedFieldsEntry{{}} })
	live = update(tracker, live, "n", func(c *corev1.ConfigMap) { c.Data["a"] = "2" })
	expectOwners(t, live, map[string]string{})
	if _, err := apply(tracker, live, "m", `"data":{"a":"3"}`, false); !apierrors.IsConflict(err) {
		t.Errorf("an apply got %v", err)
	}
}

func TestOldUpdatersAreFoldedTogether(t *testing.T) {
	tracker := track(t, configMaps(), "")
	live := must(apply(tracker, nil, "applier", `"data":{"a":"1"}`, false))
	for i := range 2 * maxUpdaters {
		name := fmt.Sprint("m", i)
		live = update(tracker, live, name, func(c *corev1.ConfigMap) { c.Data[name] = "1" })
		if got, want := len(live.GetManagedFields()), 1+min(i+1, maxUpdaters); got != want {
			t.Fatalf("after %d updates there are %d entries, not %d", i+1, got, want)
		}
	}
}

func TestKubectlTakesOverFromClientSideApply(t *testing.T) {
	tracker := track(t, configMaps(), "")
	live := empty(tracker.kind).(*corev1.ConfigMap)
	live.Data = map[string]string{"a": "1"}
	live.Annotations = map[string]string{
		corev1.LastAppliedConfigAnnotation: `{"apiVersion":"v1","kind":"ConfigMap","data":{"a":"1"}}`,
	}
	tracker.Update(context.Background(), nil, live, "kubectl-client-side-apply")
	if _, err := apply(tracker, live, "other", `"data":{"a":"2"}`, false); !apierrors.IsConflict(err) {
		t.Errorf("another manager got %v", err)
	}
	last := must(apply(tracker, live, "kubectl", `"data":{"a":"2"}`, false)).GetAnnotations()[corev1.LastAppliedConfigAnnotation]
	if !strings.Contains(last, `"a":"2"`) {
		t.Errorf("the annotation is %s", last)
	}
}

func TestEmbeddedDataThatIsNotJSONKeepsTheRecord(t *testing.T) {
	names := kind.Names{GroupVersion: appsv1.SchemeGroupVersion, Kind: "ControllerRevision"}
	tracker := track(t, kind.Stored(names, kind.Rules[*appsv1.ControllerRevision]{}), "")
	live := must(apply(tracker, nil, "m", `"data":{"n":9007199254740993}`, false))
	if got := string(live.(*appsv1.ControllerRevision).Data.Raw); got != `{"n":9007199254740993}` {
		t.Errorf("the data is %s", got)
	}
	live = update(tracker, live, "n", func(r *appsv1.ControllerRevision) { r.Data.Raw = []byte("{") })
	expectOwners(t, live, map[string]string{"m": `{"f:data":{}}`})
	if _, err := apply(tracker, live, "m", `"revision":1`, false); !apierrors.IsBadRequest(err) {
		t.Errorf("an apply got %v", err)
	}
}

func TestAVeryWideMapCanBeUpdatedButNotApplied(t *testing.T) {
	tracker, live, data := track(t, configMaps(), ""), empty(configMaps()).(*corev1.ConfigMap), map[string]any{}
	live.Data = map[string]string{}
	for i := range maxWidth + 1 {
		live.Data[fmt.Sprint(i)], data[fmt.Sprint(i)] = "", ""
	}
	if tracker.Update(context.Background(), nil, live, "m"); len(live.ManagedFields) != 1 {
		t.Errorf("the create left %d entries", len(live.ManagedFields))
	}
	if _, err := apply(tracker, live, "n", `"immutable":true`, false); !apierrors.IsRequestEntityTooLargeError(err) {
		t.Errorf("an apply to it got %v", err)
	}
	config := map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": data}
	if _, err := tracker.Apply(context.Background(), nil, config, "n", false); !apierrors.IsRequestEntityTooLargeError(err) {
		t.Errorf("an apply of it got %v", err)
	}
}

type widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Size              int `json:"size,omitempty"`
}

func (w *widget) DeepCopyObject() runtime.Object { return &widget{w.TypeMeta, *w.DeepCopy(), w.Size} }

func TestAKindWithoutASchemaIsTrackedByItsJSON(t *testing.T) {
	names := kind.Names{GroupVersion: schema.GroupVersion{Group: "x.example", Version: "v1"}, Kind: "Widget"}
	tracker := track(t, kind.Stored(names, kind.Rules[*widget]{}), "")
	live := must(apply(tracker, nil, "m", `"metadata":{"finalizers":["a"]},"size":1`, false))
	expectOwners(t, update(tracker, live, "n", func(w *widget) { w.Size = 2 }),
		map[string]string{"m": `{"f:metadata":{"f:finalizers":{"v:\"a\"":{}}}}`, "n": `{"f:size":{}}`})
}
