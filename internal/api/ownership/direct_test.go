package ownership

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/randfill"

	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/kind"
)

// editor makes random changes to objects. Values come from small pools, so that keys meet again and collide.
type editor struct {
	*randfill.Filler
	pick func(n int) int
}

func oneOf[T any](values ...T) func(*T, randfill.Continue) {
	return func(v *T, c randfill.Continue) { *v = values[c.Intn(len(values))] }
}

func newEditor(seed int64) editor {
	random := rand.New(rand.NewSource(seed))
	moment := time.Unix(1700000000, 0)
	return editor{pick: random.Intn, Filler: randfill.NewWithSeed(seed).NilChance(0.6).NumElements(0, 3).Funcs(
		// A schema holds schemas, without end.
		func(s *apiextensionsv1.JSONSchemaProps, c randfill.Continue) { s.Description = c.String(0) },
		oneOf("", "a", "b", "a b", "a!", "a.b/c", "B", "TCP", ".", `q"\`, "<&>", "é\u2028", "\n\x7f", "{", "z", "zz"),
		oneOf[int32](0, -1, 9, 80, 443, 1000), oneOf[int64](0, 7, 1<<53, 1<<53+1),
		oneOf[corev1.Protocol]("", "TCP", "UDP"), oneOf[corev1.ResourceName]("cpu", "memory", "x/y"),
		oneOf[corev1.PodConditionType]("Ready", "PodScheduled", "Initialized", "x", "y"),
		oneOf(resource.Quantity{}, resource.MustParse("0.5"), resource.MustParse("500m"), resource.MustParse("1Gi")),
		oneOf(metav1.Time{}, metav1.NewTime(moment), metav1.NewTime(moment.Add(1).UTC()), metav1.NewTime(moment.Add(time.Hour))),
		oneOf(metav1.MicroTime{}, metav1.NewMicroTime(moment), metav1.NewMicroTime(moment.Add(time.Millisecond))),
		oneOf(intstr.IntOrString{}, intstr.FromInt32(1), intstr.FromString("1")),
		oneOf(runtime.RawExtension{}, rawJSON(`{"a":1,"b":{}}`), rawJSON(`{"b":{}, "a":1}`), rawJSON(`[1]`), rawJSON(`"x"`)),
		oneOf([]metav1.ManagedFieldsEntry(nil)),
	)}
}

func rawJSON(text string) runtime.RawExtension { return runtime.RawExtension{Raw: []byte(text)} }

// edit walks to a random place in v, and clears, empties, shortens, extends or refills what is there.
func (e editor) edit(v reflect.Value) {
	_, opaque := v.Addr().Interface().(json.Marshaler)
	switch {
	case opaque:
	case v.Kind() == reflect.Struct && v.NumField() > 0 && e.pick(20) > 0:
		e.edit(v.Field(e.pick(v.NumField())))
		return
	case v.Kind() == reflect.Pointer && !v.IsNil() && e.pick(4) > 0:
		e.edit(v.Elem())
		return
	case v.Kind() == reflect.Slice && v.Len() > 0 && e.pick(3) > 0:
		e.edit(v.Index(e.pick(v.Len())))
		return
	}
	fresh := reflect.New(v.Type())
	e.Fill(fresh.Interface())
	switch choice := e.pick(5); {
	case choice == 0:
		v.SetZero()
	case choice == 1 && v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case choice == 1 && v.Kind() == reflect.Slice && v.Len() > 0:
		v.Set(v.Slice(1, v.Len()))
	case choice == 2 && v.Kind() == reflect.Slice:
		v.Set(reflect.AppendSlice(fresh.Elem(), v))
	default:
		v.Set(fresh.Elem())
	}
}

// next returns a changed copy of obj, or a new object.
func (e editor) next(k *kind.Kind, obj kind.Object) kind.Object {
	if obj == nil {
		obj = k.New()
		e.Fill(obj)
	} else {
		recorded := obj.DeepCopyObject().(kind.Object).GetManagedFields()
		obj = obj.DeepCopyObject().(kind.Object)
		obj.SetManagedFields(nil)
		for range e.pick(12) {
			e.edit(reflect.ValueOf(obj).Elem())
		}
		if e.pick(2) == 0 {
			obj.SetManagedFields(recorded)
		}
	}
	obj.SetUID("uid")
	obj.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind())
	return obj
}

func describe(entries []metav1.ManagedFieldsEntry) (lines []string) {
	for _, e := range entries {
		lines = append(lines, fmt.Sprintln(e.Manager, e.Operation, e.APIVersion, e.Subresource, string(must(json.Marshal(e.Time))), e.FieldsType),
			e.FieldsV1.GetRawString())
	}
	return lines
}

func TestDirectUpdatesEqualTheLibrarys(t *testing.T) {
	for _, k := range kinds.All(kinds.Options{}) {
		if k.Do != nil {
			continue
		}
		t.Run(k.Plural+"."+k.Group+"."+k.Version, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { compareWithLibrary(t, k) })
		})
	}
}

func compareWithLibrary(t *testing.T, k *kind.Kind) {
	const seeds, steps = 6, 10
	trackers := []*Tracker{track(t, k, "")}
	for _, part := range k.Parts {
		trackers = append(trackers, track(t, k, part.Name))
	}
	direct := 0
	for seed := range int64(seeds) {
		e := newEditor(seed)
		var live kind.Object
		for step := range steps {
			tracker, manager, obj := trackers[e.pick(len(trackers))], fmt.Sprint("m", e.pick(3)), e.next(k, live)
			before := live
			if live == nil {
				tracker, before = trackers[0], trackers[0].blank
			}
			got, ok := tracker.updateDirectly(before, obj, manager)
			tracked, err := must(tracker.library(t.Context())).Update(before, obj, manager)
			if err != nil {
				continue // A list item has no key.
			}
			want := tracked.(kind.Object)
			if ok {
				direct++
				if diff := cmp.Diff(describe(want.GetManagedFields()), describe(got)); diff != "" {
					t.Fatalf("seed %d, step %d, from\n%s\nto\n%s\n%s",
						seed, step, must(json.Marshal(before)), must(json.Marshal(obj)), diff)
				}
			}
			live = want
			markAsApplied(live, fmt.Sprint("m", e.pick(9)))
			time.Sleep(time.Duration(e.pick(2)) * time.Second)
		}
	}
	if direct < seeds*steps/6 {
		t.Errorf("only %d of %d updates were direct", direct, seeds*steps)
	}
}

// markAsApplied gives an object's first entry a twin, so that managers share fields and some are appliers.
func markAsApplied(obj kind.Object, manager string) {
	entries := obj.GetManagedFields()
	if len(entries) > 0 && entries[0].Manager == manager && entries[0].Operation != metav1.ManagedFieldsOperationApply {
		twin := entries[0]
		twin.Operation = metav1.ManagedFieldsOperationApply
		obj.SetManagedFields(slices.Insert(entries, 0, twin))
	}
}

func TestKeysMatchHoweverTheyAreEscaped(t *testing.T) {
	const escaped, bare = `{"f:\u003c":{},"f:a":{}}`, `{"f:<":{}}`
	if got, _ := fieldSet(escaped).without(bare); got != `{"f:a":{}}` {
		t.Errorf("the difference is %s", got)
	}
	if got, _ := fieldSet(bare).with(escaped); got != `{"f:<":{},"f:a":{}}` {
		t.Errorf("the union is %s", got)
	}
}

func FuzzFieldSetsSurviveAnyText(f *testing.F) {
	f.Add(`{"f:a":{".":{},"k:{\"p\":80}":{}}}`, `{"f:a":{"k:{\"p\":9}":{}},"f:b":{}}`)
	f.Add(`{"f:a":{"\`, `{"f:a":{}`)
	f.Fuzz(func(t *testing.T, a, b string) {
		union, joined := fieldSet(a).with(fieldSet(b))
		rest, cut := fieldSet(a).without(fieldSet(b))
		if !json.Valid([]byte(a)) || !json.Valid([]byte(b)) {
			return
		}
		if joined && !json.Valid([]byte(union)) || cut && rest != "" && !json.Valid([]byte(rest)) {
			t.Errorf("union %s, difference %s", union, rest)
		}
	})
}
