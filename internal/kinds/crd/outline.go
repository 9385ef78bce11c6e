package crd

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/refs"
	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/kind"
)

// Outline is a stored definition without its schemas, which are most of it and are read only on first use.
type Outline struct {
	Revision int64 `json:"-"`
	Metadata struct {
		DeletionTimestamp *metav1.Time `json:"deletionTimestamp"`
		Annotations       struct {
			ConversionScript string `json:"keelson.dev/conversion-script"`
			References       string `json:"keelson.dev/references"`
		} `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Group      string                           `json:"group"`
		Names      v1.CustomResourceDefinitionNames `json:"names"`
		Scope      v1.ResourceScope                 `json:"scope"`
		Conversion *v1.CustomResourceConversion     `json:"conversion"`
		Versions   []versionOutline                 `json:"versions"`
	} `json:"spec"`
	Status v1.CustomResourceDefinitionStatus `json:"status"`

	stored func() []byte
}

type versionOutline struct {
	v1.CustomResourceDefinitionVersion `json:",inline"`
	// Schema hides the embedded one.
	Schema digest `json:"schema"`
}

// digest stands for a JSON value that is not kept.
type digest [sha256.Size]byte

func (d *digest) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	value, err := decoder.ReadValue()
	*d = sha256.Sum256(value)
	return err
}

// ReadOutline reads a definition from a function that returns its JSON, and will call that again for a schema.
func ReadOutline(stored func() []byte, revision int64) (*Outline, error) {
	o := &Outline{Revision: revision, stored: stored}
	return o, json.Unmarshal(stored(), o, jsontext.AllowDuplicateNames(true))
}

// Terminating reports whether the definition's deletion has begun.
func (o *Outline) Terminating() bool { return o.Metadata.DeletionTimestamp != nil }

// Shape changes whenever the definition's spec does, or the script that it names.
func (o *Outline) Shape() [sha256.Size]byte {
	spec, _ := json.Marshal(&o.Spec, json.Deterministic(true)) // It came from JSON.
	return sha256.Sum256(append(spec, o.Metadata.Annotations.ConversionScript...))
}

// Kinds returns a kind for each version. Those that are not served are hidden.
func (o *Outline) Kinds(converters Converters) []*kind.Kind {
	kinds := make([]*kind.Kind, len(o.Spec.Versions))
	var storage int
	for i := range o.Spec.Versions {
		if kinds[i] = o.kind(i); o.Spec.Versions[i].Storage {
			storage = i
		}
	}
	by := converter{Converters: converters, script: o.Metadata.Annotations.ConversionScript}
	if conversion := o.Spec.Conversion; conversion != nil && conversion.Strategy == v1.WebhookConverter {
		by.hook = conversion.Webhook
	}
	for i, k := range kinds {
		by.to = k
		k.Definition.Convert, k.Definition.Remote = by.convert, by.hook != nil || by.script != ""
		if by.script != "" {
			k.Definition.ConverterRevision = func() int64 { return by.ScriptRevision(by.script) }
		}
		if i != storage {
			k.Conversion = &kind.Conversion{Stored: kinds[storage]}
		}
	}
	return kinds
}

func (o *Outline) kind(i int) *kind.Kind {
	version, given := &o.Spec.Versions[i], &o.Status.AcceptedNames
	if given.Plural == "" {
		given = &o.Spec.Names
	}
	names := kind.Names{
		GroupVersion: schema.GroupVersion{Group: o.Spec.Group, Version: version.Name}, Namespaced: o.Spec.Scope == v1.NamespaceScoped,
		Kind: given.Kind, ListKind: given.ListKind, Plural: o.Spec.Names.Plural, Singular: given.Singular,
		ShortNames: given.ShortNames, Categories: given.Categories,
	}
	source := source{o.stored, i}
	s := lazySchema(sync.OnceValues(source.compile))
	rules := rulesOf(&version.CustomResourceDefinitionVersion, s)
	// The objects of a definition that is going must be within reach, to be deleted.
	rules.Hidden = !version.Served && (!o.Terminating() || !slices.Contains(o.Status.StoredVersions, version.Name))
	if version.Deprecated {
		rules.Deprecation = fmt.Sprintf("%s %s is deprecated", names.GroupVersion, names.Kind)
		if version.DeprecationWarning != nil {
			rules.Deprecation = *version.DeprecationWarning
		}
	}

	if text := o.Metadata.Annotations.References; text != "" && version.Storage {
		rules.References, _ = refs.Parse(text) // It has been validated.
	}

	k := kind.Stored(names, rules)
	edition := sha256.Sum256(fmt.Append(nil, version.Name, version.Schema, version.SelectableFields))
	k.Definition = &untyped.Definition{Edition: base64.RawStdEncoding.EncodeToString(edition[:12]), Prune: s.prune, OpenAPI: source.openAPI}
	return k
}
