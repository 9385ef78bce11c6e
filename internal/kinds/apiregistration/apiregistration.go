// Package apiregistration defines APIService: the record of which server answers for a group and version.
package apiregistration

import (
	"context"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration"
	v1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/validation"

	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

// Resource is where APIServices are stored.
const Resource = "apiservices." + v1.GroupName

// ProbePath is followed by the name of an APIService. The server answers with the Available condition that is true now.
const ProbePath = "/keelson/v1/probe/"

const (
	// ManagedLabel marks the APIServices that the server keeps for the versions that it serves itself.
	ManagedLabel = "kube-aggregator.kubernetes.io/automanaged"
	// OwnServerLabel marks the APIServices and definitions that the server of a group has registered. Its value is "true".
	OwnServerLabel = "keelson.dev/own-server"
)

type service = *v1.APIService

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	names := kind.Names{
		GroupVersion: v1.SchemeGroupVersion, Kind: "APIService", Plural: "apiservices", Categories: []string{"api-extensions"},
	}
	return []*kind.Kind{kind.Stored(names, kind.Rules[service]{
		// Validate holds the name to the spec, and that of the core group, "v1.", is no DNS name.
		ValidName: func(string, bool) []string { return nil },
		Default:   v1.SetObjectDefaults_APIService,
		Prepare: func(c *kind.Call, obj, old service) error {
			if old == nil && obj.Spec.Service == nil {
				obj.Status, _ = WithCondition(obj, Local(), c.Now)
			}
			return nil
		},
		Validate: func(obj, _ service) field.ErrorList {
			return check(obj, func(s *apiregistration.APIService) field.ErrorList {
				return validation.ValidateAPIService(context.Background(), s)
			})
		},
		Parts: []kind.Part[service]{{Name: "status", Unowned: []string{"metadata"}, Prepare: prepareStatus, Validate: validateStatus}},
		Columns: []kind.Column[service]{
			kind.NameColumn[service](),
			{Name: "Service", Description: "The Service that is to answer, or Local.", Cell: serviceCell},
			{Name: "Available", Description: "Whether requests are answered, and if not, why.", Cell: availableCell},
			kind.AgeColumn[service](),
		},
		Traits: quirk.Traits{UpdateNeedsVersion: true, AnyFinalizer: true},
	})}
}

// Local returns the condition of an APIService that names no Service.
func Local() v1.APIServiceCondition {
	return v1.APIServiceCondition{
		Type: v1.Available, Status: v1.ConditionTrue, Reason: "Local", Message: "Local APIServices are always available",
	}
}

// WithCondition returns the status of an APIService with another Available condition, and whether that differs.
func WithCondition(obj *v1.APIService, condition v1.APIServiceCondition, now time.Time) (status v1.APIServiceStatus, changed bool) {
	condition.LastTransitionTime = metav1.NewTime(now)
	before := helper.GetAPIServiceConditionByType(obj, v1.Available)
	if before != nil && before.Status == condition.Status {
		condition.LastTransitionTime = before.LastTransitionTime
	}
	others := slices.DeleteFunc(slices.Clone(obj.Status.Conditions), func(c v1.APIServiceCondition) bool { return c.Type == v1.Available })
	return v1.APIServiceStatus{Conditions: append(others, condition)}, before == nil || *before != condition
}

func prepareStatus(_ *kind.Call, obj, old service) error {
	metav1.ResetObjectMetaForStatus(obj, old)
	return nil
}

func validateStatus(obj, _ service) field.ErrorList {
	return check(obj, func(s *apiregistration.APIService) field.ErrorList {
		return validation.ValidateAPIServiceStatus(&s.Status, field.NewPath("status"))
	})
}

// check runs a rule of the library, and leaves out what the server reports itself for every kind.
func check(obj service, rule func(*apiregistration.APIService) field.ErrorList) field.ErrorList {
	var converted apiregistration.APIService
	if err := v1.Convert_v1_APIService_To_apiregistration_APIService(obj, &converted, nil); err != nil {
		return field.ErrorList{field.InternalError(nil, err)}
	}
	return slices.DeleteFunc(rule(&converted), func(err *field.Error) bool {
		isName := err.Field == "metadata.name" || err.Field == "metadata.generateName"
		return strings.HasPrefix(err.Field, "metadata.") && (!isName || err.Type == field.ErrorTypeRequired)
	})
}

func serviceCell(obj service, _ time.Time) any {
	if s := obj.Spec.Service; s != nil {
		return s.Namespace + "/" + s.Name
	}
	return "Local"
}

func availableCell(obj service, _ time.Time) any {
	switch c := helper.GetAPIServiceConditionByType(obj, v1.Available); {
	case c == nil:
		return string(v1.ConditionUnknown)
	case c.Status == v1.ConditionTrue || c.Reason == "":
		return string(c.Status)
	default:
		return string(c.Status) + " (" + c.Reason + ")"
	}
}
