package gokind

import (
	"fmt"
	"log/slog"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/kinds/crd"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

// CheckInherited makes sure that a stored kind can serve the objects which a workspace has under its name already,
// from a definition or from an earlier Go type. It decodes only those, and changes nothing.
func CheckInherited(cluster *catalog.Reader, k *kind.Kind, logger *slog.Logger) error {
	e := cluster.Catalog.Stored(k.GroupResource().String())
	refuse := func(err error) error {
		return fmt.Errorf("the kind %s of %s cannot take over the stored %s: %w", k.Kind, k.GroupVersion, e.Resource, err)
	}
	if err := checkDefinition(cluster.View.Get(cluster.Key(crd.Resource, "", e.Resource)), k); err != nil {
		return refuse(err)
	}
	lossy, example := 0, ""
	for stored := range cluster.View.Collection(cluster.Key(e.Resource, "", "").Scope).From("", "") {
		if (stored.Namespace != "") != k.Namespaced {
			return refuse(fmt.Errorf("the object %q is of the other scope; set Namespaced to %t", stored.Name, !k.Namespaced))
		}
		if !e.Codec.Outdated(stored) {
			continue
		}
		unknown, err := unknownFields(e, stored)
		if err != nil {
			return refuse(fmt.Errorf("%w; change the Go type, or mend the object on a server that runs as before", err))
		}
		if len(unknown) > 0 {
			if lossy++; lossy == 1 {
				example = fmt.Sprintf("%s/%s: %v", stored.Namespace, stored.Name, unknown[0])
			}
		}
	}
	if lossy > 0 {
		logger.Warn("stored objects have fields that their Go type lacks; those are hidden now, and lost at an object's next update",
			"resource", e.Resource, "objects", lossy, "example", example)
	}
	return nil
}

func checkDefinition(stored *state.Object, k *kind.Kind) error {
	if stored == nil {
		return nil
	}
	outline, err := crd.ReadOutline(stored.JSON, stored.Revision)
	switch {
	case err != nil:
		return err
	case outline.Spec.Names.Kind != k.Kind:
		return fmt.Errorf("their definition calls them %s, and so do clients and owner references; use that Kind", outline.Spec.Names.Kind)
	case (outline.Spec.Scope == v1.NamespaceScoped) != k.Namespaced:
		return fmt.Errorf("their definition has the scope %s; set Namespaced to %t", outline.Spec.Scope, !k.Namespaced)
	}
	return nil
}

// unknownFields runs a program's defaults and conversions outside any request, where nothing else would catch a panic.
func unknownFields(e *catalog.Endpoint, stored *state.Object) (unknown []error, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("reading %s/%s panicked: %v", stored.Namespace, stored.Name, cause)
		}
	}()
	return e.Codec.Unknown(stored)
}
