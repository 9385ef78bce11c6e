// Package transfer copies objects out of any Kubernetes cluster, to and from YAML, and into Keelson. It is a
// client: it uses only the public API, and the one route that Keelson has for imports.
package transfer

import (
	"bytes"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "sigs.k8s.io/json"
)

// The kinds that need particular care, as schema.GroupKind prints them.
const (
	definitionKind = "CustomResourceDefinition.apiextensions.k8s.io"
	namespaceKind  = "Namespace"
	rangeKind      = "ServiceCIDR.networking.k8s.io"
	apiServiceKind = "APIService.apiregistration.k8s.io"
	mutatingKind   = "MutatingWebhookConfiguration.admissionregistration.k8s.io"
	validatingKind = "ValidatingWebhookConfiguration.admissionregistration.k8s.io"
)

// Progress is told how far a step has come. The total is 0 if it is not known. Calls do not overlap.
type Progress func(step string, done, total int64)

// Inventory is objects that were read from a cluster or from files.
type Inventory struct {
	// Report says what was left out, and after Import what became of the rest.
	Report  Report
	objects []*object
	// whole is set if the objects are a whole cluster's, with all its definitions.
	whole bool
}

// Len returns the number of objects.
func (v *Inventory) Len() int { return len(v.objects) }

// add takes an object, unless it is one that must not be copied.
func (v *Inventory) add(o *object) {
	if reason := whySkipped(o); reason != "" {
		v.Report.skip(reason, o.String())
	} else {
		v.objects = append(v.objects, o)
	}
}

// object is an object as JSON, beside the few fields that decide what happens to it.
type object struct {
	metav1.TypeMeta
	Meta metadata `json:"metadata"`

	data []byte
	// origin is the file and line, if it came from a file.
	origin string
}

type metadata struct {
	Name      string                  `json:"name"`
	Namespace string                  `json:"namespace,omitempty"`
	UID       types.UID               `json:"uid,omitempty"`
	Owners    []metav1.OwnerReference `json:"ownerReferences,omitempty"`
	Deletion  *metav1.Time            `json:"deletionTimestamp,omitempty"`
	Grace     *int64                  `json:"deletionGracePeriodSeconds,omitempty"`
}

// parseObject reads an object, and gives it the type of its list if it names none.
func parseObject(data []byte, listed metav1.TypeMeta) (*object, error) {
	o := &object{data: data}
	if err := o.decode(o); err != nil {
		return nil, fmt.Errorf("the object's type or metadata cannot be read: %w", err)
	}
	if o.Kind == "" && o.APIVersion == "" {
		o.TypeMeta = listed
	}
	if o.Meta.Name == "" {
		return nil, fmt.Errorf("the %s has no metadata.name", o.Kind)
	}
	// A resourceVersion means nothing in another cluster.
	return o, o.edit(func(top, meta fields) {
		top.set("apiVersion", o.APIVersion)
		top.set("kind", o.Kind)
		delete(meta, "resourceVersion")
	})
}

func (o *object) decode(into any) error {
	return kjson.UnmarshalCaseSensitivePreserveInts(o.data, into)
}

func (o *object) groupKind() schema.GroupKind { return o.GroupVersionKind().GroupKind() }

func (o *object) is(kind string) bool { return o.groupKind().String() == kind }

func (o *object) String() string {
	name := o.Kind + " " + o.Meta.Name
	if o.Meta.Namespace != "" {
		name = o.Kind + " " + o.Meta.Namespace + "/" + o.Meta.Name
	}
	if o.origin != "" {
		return name + " (" + o.origin + ")"
	}
	return name
}

// fields are the members of a JSON object. Those that are not touched keep their numbers as they were written.
type fields map[string]json.RawMessage

// set takes only values that always encode.
func (f fields) set(name string, value any) { f[name], _ = encode(value) }

// edit changes the object's JSON.
func (o *object) edit(change func(top, meta fields)) (err error) {
	var top, meta fields
	if err := json.Unmarshal(o.data, &top); err != nil {
		return err
	}
	if err := json.Unmarshal(top["metadata"], &meta); err != nil {
		return err
	}
	change(top, meta)
	top.set("metadata", meta)
	o.data, err = encode(top)
	return err
}

func encode(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}
