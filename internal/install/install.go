// Package install applies manifests to a server that is starting. It is a client, and uses only the public API.
package install

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/manifest"
)

const (
	// Manager owns the applied fields, and is the user who applies them.
	Manager = "keelson-manifests"
	// patience is how long an object may wait for what the server makes in the background, such as a namespace's
	// service account, after the last one that went in.
	patience = 3 * time.Second
)

// Set is the objects that are still to be applied.
type Set struct{ objects []*object }

type object struct {
	unstructured.Unstructured
	origin string
	// failure is that of the last attempt.
	failure error
}

// Read reads files and folders, and refuses an object that is given twice.
func Read(paths []string) (*Set, error) {
	if slices.Contains(paths, "-") {
		return nil, errors.New("they are read at each start, and so cannot come from standard input; name a file or a folder")
	}
	s, origins := &Set{}, map[[4]string]string{}
	err := manifest.Read(paths, http.NoBody, func(given manifest.Object) error {
		o := &object{origin: given.Origin}
		if err := kjson.UnmarshalCaseSensitivePreserveInts(given.JSON, &o.Object); err != nil {
			return err
		}
		o.SetAPIVersion(given.APIVersion)
		o.SetKind(given.Kind)
		// The file may be what "kubectl get" printed.
		for _, field := range []string{"resourceVersion", "uid", "managedFields", "creationTimestamp", "generation"} {
			unstructured.RemoveNestedField(o.Object, "metadata", field)
		}
		id := [4]string{o.GroupVersionKind().Group, o.GetKind(), cmp.Or(o.GetNamespace(), "default"), o.GetName()}
		switch {
		case o.GetName() == "":
			return fmt.Errorf("the %s has no metadata.name", o.GetKind())
		case origins[id] != "":
			return fmt.Errorf("%s %q is at %s too; keep one", o.GetKind(), o.GetName(), origins[id])
		}
		origins[id], s.objects = o.origin, append(s.objects, o)
		return nil
	})
	slices.SortStableFunc(s.objects, func(a, b *object) int { return cmp.Compare(a.stage(), b.stage()) })
	return s, err
}

// The stages, in the order in which they are applied.
const (
	// foundation is what others need.
	foundation = iota
	// rule is what shapes and judges the rest within the server. Coming later, it would first see them at the next start.
	rule
	ordinary
	// dependent calls a server that may not be running yet, or needs its parameters.
	dependent
)

func (o *object) stage() int {
	switch o.GroupVersionKind().GroupKind().String() {
	case "Namespace", "CustomResourceDefinition.apiextensions.k8s.io", "ServiceAccount", "LimitRange", "PriorityClass.scheduling.k8s.io":
		return foundation
	case "Script.keelson.dev", "ValidatingAdmissionPolicy.admissionregistration.k8s.io", "MutatingAdmissionPolicy.admissionregistration.k8s.io":
		return rule
	case "ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io", "MutatingAdmissionPolicyBinding.admissionregistration.k8s.io":
		if parameters, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "paramRef"); parameters != nil {
			return dependent
		}
		return rule
	case "ValidatingWebhookConfiguration.admissionregistration.k8s.io", "MutatingWebhookConfiguration.admissionregistration.k8s.io",
		"APIService.apiregistration.k8s.io":
		return dependent
	}
	return ordinary
}

// Apply returns an error if the server refuses an object. Those that it cannot judge now, as when a webhook is down, are
// left for Finish: the webhook's own Pods may need this server to start.
func (s *Set) Apply(ctx context.Context, api *client.Client) error {
	for progress := time.Now(); ; {
		before := len(s.objects)
		if err := s.pass(ctx, api); err != nil {
			return err
		}
		if len(s.objects) < before {
			progress = time.Now()
		}
		if refusals := s.refusals(); refusals == nil || time.Since(progress) > patience {
			return refusals
		}
		if err := pause(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

// Finish tries what Apply has left, ever more slowly, until none is left or ctx ends.
func (s *Set) Finish(ctx context.Context, api *client.Client, logger *slog.Logger) {
	if len(s.objects) == 0 {
		return
	}
	for _, o := range s.objects {
		logger.Warn("a manifest is not applied yet, and will be tried again", "error", o.failure)
	}
	for wait := time.Second; len(s.objects) > 0; wait = min(2*wait, time.Minute) {
		if pause(ctx, wait) != nil {
			return
		}
		if err := cmp.Or(s.pass(ctx, api), s.refusals()); err != nil && ctx.Err() == nil {
			logger.Error("cannot apply the manifests", "error", err)
		}
	}
	logger.Info("all manifests are applied")
}

// pass tries each object once, and keeps those that fail. None gets past a rule that has been refused.
func (s *Set) pass(ctx context.Context, api *client.Client) error {
	catalog, err := api.Discover(ctx)
	if err != nil {
		return err
	}
	unguarded := false
	s.objects = slices.DeleteFunc(s.objects, func(o *object) bool {
		if o.failure = errUnguarded; !unguarded || o.stage() <= rule {
			o.failure = o.apply(ctx, api, catalog)
		}
		if o.failure != nil {
			unguarded = unguarded || o.stage() == rule && o.refused()
			o.failure = fmt.Errorf("%s: %s %q: %w", o.origin, o.GetKind(), o.GetName(), o.failure)
		}
		return o.failure == nil
	})
	return ctx.Err()
}

var (
	errUnknownKind = errors.New("the server has no such kind in that apiVersion; is its definition among the manifests?")
	errUnguarded   = errors.New("it waits for a script or a policy that has been refused")
)

func (o *object) apply(ctx context.Context, api *client.Client, catalog *client.Catalog) error {
	kind := o.GroupVersionKind()
	for _, resource := range catalog.Versions(kind.GroupKind()) {
		if resource.Version == kind.Version {
			body, err := json.Marshal(o.Object)
			if err != nil {
				return err
			}
			path := resource.Path(cmp.Or(o.GetNamespace(), "default"), o.GetName())
			return api.Apply(ctx, path+"?force=true&fieldValidation=Strict&fieldManager="+Manager, body)
		}
	}
	if slices.Contains(catalog.Unknown, o.GetAPIVersion()) {
		return apierrors.NewServiceUnavailable("the server of its group does not answer")
	}
	return errUnknownKind
}

// refusals returns the failures that are the manifests' own fault.
func (s *Set) refusals() error {
	var all []error
	for _, o := range s.objects {
		if o.refused() {
			all = append(all, o.failure)
		}
	}
	return errors.Join(all...)
}

func (o *object) refused() bool {
	status, answered := errors.AsType[*apierrors.StatusError](o.failure)
	// An apply that does not fit its schema is answered with 500, but with no reason.
	passing := answered && (client.IsBusy(status) || apierrors.ReasonForError(status) == "InternalError")
	return errors.Is(o.failure, errUnknownKind) || answered && !passing
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
