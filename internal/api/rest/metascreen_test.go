package rest

import (
	"math/rand"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/randfill"

	"github.com/keelson-io/keelson/kind"
)

func TestNoMetadataIsPlainlyValidThatTheLibraryRefuses(t *testing.T) {
	const seeds = 5000
	words := []string{"", "a", "a", "a-", "A", "a.b", "a/B", "A/b", "a b", "\x00", "orphan", "Update", strings.Repeat("a", 64)}
	huge, passed := map[string]string{"a": strings.Repeat("a", validation.TotalAnnotationSizeLimitB)}, 0
	random := rand.New(rand.NewSource(1))
	filler := randfill.New().RandSource(random).NilChance(0.1).NumElements(1, 1).Funcs(
		func(s *string, _ randfill.Continue) { *s = words[random.Intn(len(words))] })
	for seed := range seeds {
		namespaced := seed%2 == 0
		// One field differs from valid metadata, so that no other fault hides it.
		meta := metav1.ObjectMeta{Name: "a", ResourceVersion: "1", Generation: 2, Namespace: map[bool]string{true: "n"}[namespaced]}
		obj, old := &corev1.Pod{ObjectMeta: meta}, &corev1.Pod{ObjectMeta: meta}
		fields := reflect.ValueOf(&[]*corev1.Pod{obj, obj, old}[random.Intn(3)].ObjectMeta).Elem()
		if filler.Fill(fields.Field(random.Intn(fields.NumField())).Addr().Interface()); random.Intn(100) == 0 {
			obj.Annotations = huge
		}
		var before kind.Object
		errs := validation.ValidateObjectMetaAccessor(obj, namespaced, validation.NameIsDNSSubdomain, nil)
		if random.Intn(2) == 0 {
			before, errs = old, append(errs, validation.ValidateObjectMetaAccessorUpdate(obj, old, nil)...)
		}
		if plainlyValid(obj, before, namespaced, isSubdomainName) {
			if passed++; len(errs) > 0 {
				t.Fatalf("seed %d: %v", seed, errs)
			}
		}
	}
	if passed < seeds/3 {
		t.Errorf("only %d of %d passed", passed, seeds)
	}
}
