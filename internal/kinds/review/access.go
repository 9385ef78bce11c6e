package review

import (
	"cmp"
	"errors"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

// question is what the three access reviews have in common.
type question struct {
	meta     metav1.ObjectMeta
	who      user.Info
	resource *authorizationv1.ResourceAttributes
	path     *authorizationv1.NonResourceAttributes
}

func reviewAccess(c *kind.Call, in *authorizationv1.SubjectAccessReview) (runtime.Object, error) {
	return in, questionOf(in.ObjectMeta, &in.Spec).answer(c, &in.Status)
}

func reviewLocalAccess(c *kind.Call, in *authorizationv1.LocalSubjectAccessReview) (runtime.Object, error) {
	return in, questionOf(in.ObjectMeta, &in.Spec).answer(c, &in.Status)
}

func reviewOwnAccess(c *kind.Call, in *authorizationv1.SelfSubjectAccessReview) (runtime.Object, error) {
	q := question{meta: in.ObjectMeta, who: c.User, resource: in.Spec.ResourceAttributes, path: in.Spec.NonResourceAttributes}
	return in, q.answer(c, &in.Status)
}

func questionOf(meta metav1.ObjectMeta, spec *authorizationv1.SubjectAccessReviewSpec) question {
	who := &user.DefaultInfo{Name: spec.User, UID: spec.UID, Groups: spec.Groups, Extra: map[string][]string{}}
	for key, values := range spec.Extra {
		who.Extra[key] = values
	}
	return question{meta: meta, who: who, resource: spec.ResourceAttributes, path: spec.NonResourceAttributes}
}

func (q question) answer(c *kind.Call, status *authorizationv1.SubjectAccessReviewStatus) error {
	if errs := check.Run(func(at check.At) { q.check(at, c.Namespace) }); len(errs) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Group: authorizationv1.GroupName}, "", errs)
	}
	attributes, selectorErr := q.attributes()
	decision, reason, err := c.Authorize(attributes)
	*status = authorizationv1.SubjectAccessReviewStatus{
		Allowed: decision == authorizer.DecisionAllow, Denied: decision == authorizer.DecisionDeny, Reason: reason,
	}
	if selectorErr != nil {
		err = errors.Join(err, fmt.Errorf("a selector was ignored: %w", selectorErr))
	}
	if err != nil {
		status.EvaluationError = err.Error()
	}
	return nil
}

// attributes leaves out a selector that it cannot read, and says so in the error.
func (q question) attributes() (authorizer.AttributesRecord, error) {
	if q.path != nil {
		return authorizer.AttributesRecord{User: q.who, Verb: q.path.Verb, Path: q.path.Path}, nil
	}
	r := q.resource
	byField, fieldErr := fieldRequirements(r.FieldSelector)
	byLabel, labelErr := labelRequirements(r.LabelSelector)
	return authorizer.AttributesRecord{
		User: q.who, Verb: r.Verb, ResourceRequest: true, APIGroup: r.Group, APIVersion: cmp.Or(r.Version, "*"),
		Resource: r.Resource, Subresource: r.Subresource, Namespace: r.Namespace, Name: r.Name,
		FieldSelectorRequirements: byField, LabelSelectorRequirements: byLabel,
	}, errors.Join(fieldErr, labelErr)
}

// fieldRequirements returns what a selector requires. Of a list of requirements it keeps those that fix a
// field to one value: no right depends on the others, and to leave one out only widens the question.
func fieldRequirements(selector *authorizationv1.FieldSelectorAttributes) (fields.Requirements, error) {
	if selector == nil {
		return nil, nil
	}
	parsed, err := fields.ParseSelector(selector.RawSelector)
	if err != nil {
		return nil, err
	}
	required := parsed.Requirements()
	for _, r := range selector.Requirements {
		if r.Operator == metav1.FieldSelectorOpIn && len(r.Values) == 1 {
			required = append(required, fields.Requirement{Field: r.Key, Operator: selection.Equals, Value: r.Values[0]})
		}
	}
	return required, nil
}

// labelRequirements returns what a selector requires, less the requirements whose operator is unknown.
func labelRequirements(selector *authorizationv1.LabelSelectorAttributes) (labels.Requirements, error) {
	if selector == nil {
		return nil, nil
	}
	required, err := labels.ParseToRequirements(selector.RawSelector)
	for _, r := range selector.Requirements {
		single := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{r}}
		if parsed, err := metav1.LabelSelectorAsSelector(single); err == nil {
			one, _ := parsed.Requirements()
			required = append(required, one...)
		}
	}
	return required, err
}

// check validates a question. Within a namespace, it may only be about that namespace.
func (q question) check(at check.At, namespace string) {
	q.meta.Namespace, q.meta.ManagedFields = "", nil
	if !equality.Semantic.DeepEqual(q.meta, metav1.ObjectMeta{}) {
		at.Field("metadata").Invalid(q.meta, "a review is not stored, so it takes no metadata")
	}
	if q.who.GetName() == "" && len(q.who.GetGroups()) == 0 {
		at.Field("spec", "user").Invalid("", "a review needs a user or a group")
	}
	resource, path := at.Field("spec", "resourceAttributes"), at.Field("spec", "nonResourceAttributes")
	switch {
	case q.resource == nil && q.path == nil:
		resource.Invalid(nil, "a review needs resourceAttributes or nonResourceAttributes")
	case q.path != nil && q.resource != nil:
		path.Invalid(q.path, "a review is about a resource or a path, not both")
	case q.path != nil && namespace != "":
		path.Invalid(q.path, "paths are in no namespace; use a SubjectAccessReview")
	}
	if q.resource == nil {
		return
	}
	if namespace != "" && q.resource.Namespace != namespace {
		resource.Field("namespace").Invalid(q.resource.Namespace, "must be the namespace of the review")
	}
	checkSelectors(resource, q.resource)
}

func checkSelectors(at check.At, r *authorizationv1.ResourceAttributes) {
	if selector := r.FieldSelector; selector != nil {
		list := checkOneForm(at.Field("fieldSelector"), selector.RawSelector, len(selector.Requirements))
		options := metavalidation.FieldSelectorValidationOptions{AllowUnknownOperatorInRequirement: true}
		for i, requirement := range selector.Requirements {
			at.Add(metavalidation.ValidateFieldSelectorRequirement(requirement, options, list.Index(i).Path())...)
		}
	}
	if selector := r.LabelSelector; selector != nil {
		list := checkOneForm(at.Field("labelSelector"), selector.RawSelector, len(selector.Requirements))
		options := metavalidation.LabelSelectorValidationOptions{AllowUnknownOperatorInRequirement: true}
		for i, requirement := range selector.Requirements {
			at.Add(metavalidation.ValidateLabelSelectorRequirement(requirement, options, list.Index(i).Path())...)
		}
	}
}

// checkOneForm requires that a selector is either text or requirements, and returns the place of the latter.
func checkOneForm(at check.At, raw string, requirements int) check.At {
	switch {
	case raw != "" && requirements > 0:
		at.Field("rawSelector").Invalid(raw, "give this or requirements, not both")
	case raw == "" && requirements == 0:
		at.Field("requirements").Required("give these or rawSelector")
	}
	return at.Field("requirements")
}

func reviewOwnRules(c *kind.Call, in *authorizationv1.SelfSubjectRulesReview) (runtime.Object, error) {
	if in.Spec.Namespace == "" {
		return nil, apierrors.NewBadRequest("a rules review needs spec.namespace")
	}
	status := authorizationv1.SubjectRulesReviewStatus{
		ResourceRules: []authorizationv1.ResourceRule{}, NonResourceRules: []authorizationv1.NonResourceRule{},
	}
	rules, incomplete := c.Permissions(c.User, in.Spec.Namespace)
	if incomplete != nil {
		status.Incomplete, status.EvaluationError = true, incomplete.Error()
	}
	for _, rule := range rules {
		if len(rule.NonResourceURLs) > 0 {
			status.NonResourceRules = append(status.NonResourceRules,
				authorizationv1.NonResourceRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs})
			continue
		}
		status.ResourceRules = append(status.ResourceRules, authorizationv1.ResourceRule{
			Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames,
		})
	}
	return &authorizationv1.SelfSubjectRulesReview{TypeMeta: in.TypeMeta, Status: status}, nil
}
