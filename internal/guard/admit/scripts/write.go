package scripts

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/internal/script"
	"github.com/keelson-io/keelson/internal/script/worker"
	"github.com/keelson-io/keelson/kind"
)

// describe returns a write as a script sees it.
func describe(s *match.Subject) (w script.Write, err error) {
	w = script.Write{
		Operation: string(s.Operation), Group: s.Resource.Group, Version: s.Resource.Version, Resource: s.Resource.Resource,
		Subresource: s.Subresource, Namespace: s.ReviewNamespace(), Name: s.Name, DryRun: s.DryRun,
		User: script.User{Username: s.User.GetName(), UID: s.User.GetUID(), Groups: s.User.GetGroups(), Extra: s.User.GetExtra()},
	}
	if w.Object, err = withoutOwnership(s, s.Object); err == nil {
		w.Old, err = withoutOwnership(s, s.Old)
	}
	return w, err
}

// withoutOwnership leaves managedFields out of an object's JSON. They are often most of it, and are the server's to keep.
func withoutOwnership(s *match.Subject, obj kind.Object) ([]byte, error) {
	if obj == nil {
		return nil, nil
	}
	shown := s.Body.New()
	match.Overwrite(shown, obj)
	shown.SetManagedFields(nil)
	shown.GetObjectKind().SetGroupVersionKind(s.Body.GroupVersionKind())
	return s.Host.Encode(shown)
}

// mutated reads the object that a script has left. A field that a built-in kind lacks is the script's mistake.
func mutated(s *match.Subject, data []byte) (kind.Object, error) {
	obj, flaws, err := s.Host.Decode(s.Body, data)
	if err = errors.Join(append(flaws, err)...); err != nil {
		return nil, fmt.Errorf("what it left is no %s: %w", s.Body.Kind, err)
	}
	obj.SetManagedFields(s.Object.GetManagedFields())
	return obj, nil
}

// denied answers Invalid if a denial names a field, as validation does, and otherwise Forbidden.
func denied(s *match.Subject, name string, denials []worker.Denial) error {
	details := &metav1.StatusDetails{Group: s.Body.Group, Kind: s.Body.Kind, Name: s.Name}
	if s.Object != nil {
		details.Name = s.Object.GetName()
	}
	reasons := make([]string, len(denials))
	for i, denial := range denials {
		reasons[i] = denial.String()
		details.Causes = append(details.Causes, metav1.StatusCause{
			Type: metav1.CauseTypeFieldValueInvalid, Field: denial.Field, Message: fmt.Sprintf("%s (script %q)", denial.Message, name),
		})
	}
	cause := fmt.Errorf("script %q denied the request: %s", name, strings.Join(reasons, "; "))
	if !slices.ContainsFunc(denials, func(d worker.Denial) bool { return d.Field != "" }) {
		return apierrors.NewForbidden(s.Kind.GroupResource(), details.Name, cause)
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid, Details: details,
		Message: fmt.Sprintf("%s %q is invalid: %v", s.Body.GroupVersionKind().GroupKind(), details.Name, cause),
	}}
}
