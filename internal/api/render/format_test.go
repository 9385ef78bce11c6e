package render

import (
	"testing"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/kind"
)

func TestNegotiationPicksTheBestFormatOnOffer(t *testing.T) {
	const table, protobuf = ";as=Table;g=meta.k8s.io;v=v1", "application/vnd.kubernetes.protobuf"
	for accept, want := range map[string]string{
		"":                                   "application/json",
		"*/*;q=0.8":                          "application/json",
		"APPLICATION/YAML":                   "application/yaml",
		"*/*, application/yaml":              "application/yaml",
		protobuf + ", application/json":      protobuf,
		"application/json;q=0.5," + protobuf: protobuf,
		"application/cbor, application/json": "application/json",
		protobuf + table + ",application/json" + table:                         "application/jsonTable",
		"application/json;as=Table;g=meta.k8s.io;v=v9, application/yaml":       "application/yaml",
		"application/json; as=PartialObjectMetadata; g=meta.k8s.io; v=v1beta1": "application/jsonPartialObjectMetadata",
		"text/html":                 "refused",
		"application/json;q=0":      "refused",
		"application/json;q=NaN":    "refused",
		"application/json;as=Table": "refused",
	} {
		f, err := Negotiate(accept, ForObjects)
		got := f.ContentType() + f.As.Kind
		if err != nil {
			got = "refused"
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", accept, got, want)
		}
	}
}

func FuzzNegotiationYieldsOnlyWhatIsOffered(f *testing.F) {
	f.Add("application/yaml;q=1e9,application/json;as=Table;g=meta.k8s.io;v=v1;stream=watch, ;;=,")
	f.Fuzz(func(t *testing.T, accept string) {
		if format, err := Negotiate(accept, For(&kind.Kind{}, true)); err == nil && (!ForObjects(format) || format.Encoding == codec.YAML) {
			t.Errorf("got %+v", format)
		}
	})
}
