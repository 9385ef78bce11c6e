package kinds_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/randfill"

	"github.com/keelson-io/keelson/internal/gokind"
	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/refs"
	"github.com/keelson-io/keelson/kind"
)

func TestBuiltInReferencesNameFieldsAndResourcesThatExist(t *testing.T) {
	all, declared := kinds.All(kinds.Options{}), 0
	for _, k := range all {
		for _, problem := range gokind.CheckReferences(k) {
			t.Errorf("%s: %v", k.Kind, problem)
		}
		for _, r := range k.References {
			declared++
			for _, to := range r.To {
				if !slices.ContainsFunc(all, func(k *kind.Kind) bool { return k.GroupResource().String() == to }) {
					t.Errorf("%s of %s is to %s, which is not served", r.Field, k.Kind, to)
				}
			}
		}
	}
	if declared == 0 {
		t.Error("no kind declares a reference")
	}
}

// The authorizer also knows claims whose names are made up by rule, and leaves out what a node does not need.
func TestTheNodeAuthorizerAgreesWithAPodsDeclarations(t *testing.T) {
	all := kinds.All(kinds.Options{})
	declarations := all[slices.IndexFunc(all, func(k *kind.Kind) bool { return k.Kind == "Pod" })].References
	compared := []string{"secrets", "configmaps", "serviceaccounts", "persistentvolumeclaims"}
	for seed := range int64(20) {
		pod := randomPod(seed)
		members, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
		if err != nil {
			t.Fatal(err)
		}
		declared, needed := map[authz.Reference]bool{}, authz.References(pod)
		for _, found := range refs.Find(declarations, members) {
			declared[authz.Reference{Resource: found.Resource, Name: found.Name}] = true
		}
		for _, set := range []map[authz.Reference]bool{declared, needed} {
			maps.DeleteFunc(set, func(r authz.Reference, _ bool) bool { return r.Name == "" || !slices.Contains(compared, r.Resource) })
		}
		if len(needed) < 10 || !maps.Equal(declared, needed) {
			t.Fatalf("seed %d: declared are %v, and the authorizer finds %v", seed, declared, needed)
		}
	}
}

// randomPod has one volume of each type but ephemeral, and one alternative wherever validation allows only one.
func randomPod(seed int64) *corev1.Pod {
	pod := &corev1.Pod{}
	random := randfill.NewWithSeed(seed).NilChance(0).NumElements(1, 2).Funcs(
		func(s *string, c randfill.Continue) { *s = fmt.Sprint("n", c.Uint32()) },
		func(s *corev1.EnvVarSource, c randfill.Continue) { fillOne(s, c.Intn(100), c.Fill) },
		func(s *corev1.VolumeProjection, c randfill.Continue) { fillOne(s, c.Intn(100), c.Fill) },
		func(s *corev1.EnvFromSource, c randfill.Continue) { fillOne(s, c.Intn(100), c.Fill) },
		func(*intstr.IntOrString, randfill.Continue) {},
		func(*metav1.ObjectMeta, randfill.Continue) {},
	)
	random.Fill(&pod.Spec)
	pod.Spec.Volumes = make([]corev1.Volume, reflect.TypeFor[corev1.VolumeSource]().NumField())
	for i := range pod.Spec.Volumes {
		fillOne(&pod.Spec.Volumes[i].VolumeSource, i, random.Fill)
		pod.Spec.Volumes[i].Ephemeral = nil
	}
	return pod
}

func fillOne(union any, choice int, fill func(any)) {
	v := reflect.ValueOf(union).Elem()
	fill(v.Field(choice % v.NumField()).Addr().Interface())
}
