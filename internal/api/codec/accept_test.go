package codec

import (
	"bytes"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

func FuzzWhatIsAcceptedIsServedAsOneLineOfJSON(f *testing.F) {
	c := New(&kind.Kind{Names: kind.Names{GroupVersion: metav1.SchemeGroupVersion, Kind: "Thing"}}, state.NewCache(1), nil)
	for _, seed := range []string{
		`{"metadata":{"name":"a"},"spec":"}\n"}`, `{"metadata":{}}`, `{"metadata":{"name":"a"}}{}`, `{"metadata":{"name":"a"},"kind":null}`,
		`{"metadata":{"name":"a","resource\u0056ersion":""}}`, "{\"metadata\":{\"name\":\n\"a\"}}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, content, err := c.Accept(state.Content{APIVersion: c.kind.APIVersion(), JSON: data}); err == nil {
			served := appendMembers([]byte(c.typeMeta), content.JSON, 1)
			if !jsontext.Value(served).IsValid() || bytes.ContainsRune(served, '\n') {
				t.Errorf("%q would be served as %q", data, served)
			}
		}
	})
}
