package rest

import (
	"bytes"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/kind"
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
	whole := r.Verb == "create" || r.Verb == "update"
	if !in.Binary && whole {
		return withType(in.Data, r.Endpoint.Body)
	} else if !in.Binary {
		return in.Data
	}
	var obj runtime.Object = &metav1.DeleteOptions{}
	if whole {
		if r.Endpoint.Body.JSONOnly {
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

// withType gives an object the kind and version of its path if it names neither.
func withType(object []byte, k *kind.Kind) []byte {
	var given metav1.TypeMeta
	members, isObject := bytes.CutPrefix(bytes.TrimSpace(object), []byte("{"))
	if !isObject || json.Unmarshal(object, &given) != nil || given != (metav1.TypeMeta{}) || bytes.TrimSpace(members)[0] == '}' {
		return object
	}
	return append([]byte(codec.TypeMeta(k.GroupVersionKind())), members...)
}
