package rest

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/api/codec"
)

// BodyJSON returns what the client sent as JSON, for the audit log. It returns nil for a body that cannot be read.
func (r *Request) BodyJSON() []byte {
	if len(r.Body) == 0 {
		return nil
	}
	encoding, _ := codec.EncodingOf(r.mediaType()) // Patches are JSON, but for one kind.
	if r.mediaType() == string(types.ApplyYAMLPatchType) {
		encoding = codec.YAML
	}
	in, err := codec.Read(r.Body, encoding)
	if err != nil {
		return nil
	}
	if !in.Binary {
		return in.Data
	}
	var obj runtime.Object = &metav1.DeleteOptions{}
	if r.Verb != "delete" && r.Verb != "deletecollection" {
		if r.Endpoint.Body.Definition != nil {
			return nil
		}
		obj = r.Endpoint.Body.New()
	}
	if _, err := in.Decode(obj); err != nil {
		return nil
	}
	text, err := codec.AppendJSON(nil, obj)
	if err != nil {
		return nil
	}
	return text
}
