package policy

import (
	"cmp"
	"errors"
	"fmt"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/kind"
)

// param is the value of CEL's params, and its name within one binding. The zero value is null.
type param struct {
	name  string
	value runtime.Object
}

// servedParamKind returns nil for a policy without params.
func servedParamKind(host match.Host, named *v1.ParamKind) (*kind.Kind, error) {
	if named == nil {
		return nil, nil
	}
	name := schema.FromAPIVersionAndKind(named.APIVersion, named.Kind)
	if k := host.Served(name); k != nil && k.Do == nil {
		return k, nil
	}
	return nil, fmt.Errorf("failed to find resource referenced by paramKind: '%v'", name)
}

// params returns the values with each of which the policy is to be evaluated.
func (b *binding) params(r *match.Request, k *kind.Kind) ([]param, error) {
	if k == nil || b.paramRef == nil {
		return []param{{}}, nil
	}
	objects, err := b.find(r, k)
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 && ptr.Deref(b.paramRef.ParameterNotFoundAction, v1.DenyAction) == v1.DenyAction {
		return nil, errors.New("no params found for policy binding with `Deny` parameterNotFoundAction")
	}
	params := make([]param, len(objects))
	for i, obj := range objects {
		params[i].name = obj.GetName()
		if params[i].value, err = r.Readable(obj); err != nil {
			return nil, err
		}
	}
	return params, nil
}

func (b *binding) find(r *match.Request, k *kind.Kind) ([]kind.Object, error) {
	ref := b.paramRef
	var namespace string
	if k.Namespaced {
		if namespace = cmp.Or(ref.Namespace, r.ReviewNamespace()); namespace == "" {
			return nil, errors.New("cannot use namespaced paramRef in policy binding that matches cluster-scoped resources")
		}
	} else if ref.Namespace != "" {
		return nil, errors.New("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")
	}
	return r.Host.Find(k, namespace, ref.Name, match.Selector(ref.Selector))
}
