package apps

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

type revision = appsv1.ControllerRevision

func controllerRevisions() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: appsv1.SchemeGroupVersion, Kind: "ControllerRevision", Plural: "controllerrevisions", Namespaced: true,
	}, kind.Rules[*revision]{
		Prepare:  keepData,
		Validate: check.With(validateRevision),
		Columns: []kind.Column[*revision]{
			kind.NameColumn[*revision](),
			{Name: "Controller", Description: "The object whose state this records.", Cell: controllerCell},
			{
				Name: "Revision", Description: "The place of this state in the object's history.",
				Cell: func(r *revision, _ time.Time) any { return r.Revision },
			},
			kind.AgeColumn[*revision](),
		},
	})
}

// keepData keeps the stored bytes when a write only spells them differently, as a patch may: controllers
// compare and hash them.
func keepData(_ *kind.Call, r, old *revision) error {
	var data, was any
	if old != nil && utiljson.Unmarshal(r.Data.Raw, &data) == nil && utiljson.Unmarshal(old.Data.Raw, &was) == nil &&
		reflect.DeepEqual(data, was) {
		r.Data = old.Data
	}
	return nil
}

func validateRevision(at check.At, r, old *revision) {
	check.NotNegative(at.Field("revision"), r.Revision)
	data := at.Field("data")
	switch {
	case old != nil:
		data.Immutable(r.Data, old.Data)
	case !data.Present(len(r.Data.Raw) > 0):
	case !json.Valid(r.Data.Raw) || !bytes.HasPrefix(bytes.TrimSpace(r.Data.Raw), []byte("{")):
		data.Invalid("", "must be a JSON object")
	}
}

func controllerCell(r *revision, _ time.Time) any {
	owner := metav1.GetControllerOfNoCopy(r)
	if owner == nil {
		return "<none>"
	}
	groupKind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
	return strings.ToLower(groupKind.String()) + "/" + owner.Name
}
