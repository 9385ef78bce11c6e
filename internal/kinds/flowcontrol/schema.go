package flowcontrol

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

const defaultPrecedence = 1000

func flowSchemas() *kind.Kind {
	names := kind.Names{GroupVersion: v1.SchemeGroupVersion, Kind: "FlowSchema", Plural: "flowschemas"}
	return kind.Stored(names, kind.Rules[*v1.FlowSchema]{
		Default: func(s *v1.FlowSchema) {
			s.Spec.MatchingPrecedence = cmp.Or(s.Spec.MatchingPrecedence, defaultPrecedence)
		},
		Prepare:       prepareSchema,
		Validate:      check.With(checkSchema),
		NewGeneration: func(s, old *v1.FlowSchema) bool { return !equality.Semantic.DeepEqual(s.Spec, old.Spec) },
		Parts: []kind.Part[*v1.FlowSchema]{check.StatusOnly(func(at check.At, s, _ *v1.FlowSchema) {
			checkConditions(at, s.Status.Conditions, func(c v1.FlowSchemaCondition) string { return string(c.Type) })
		})},
		Columns: []kind.Column[*v1.FlowSchema]{
			kind.NameColumn[*v1.FlowSchema](),
			{
				Name: "PriorityLevel", Description: "The level that matching requests get.",
				Cell: func(s *v1.FlowSchema, _ time.Time) any { return s.Spec.PriorityLevelConfiguration.Name },
			},
			{
				Name: "MatchingPrecedence", Description: "Of the schemas that match, the one with the lowest number wins.",
				Cell: func(s *v1.FlowSchema, _ time.Time) any { return int64(s.Spec.MatchingPrecedence) },
			},
			{Name: "DistinguisherMethod", Description: "What tells one flow from another.", Cell: distinguisherCell},
			kind.AgeColumn[*v1.FlowSchema](),
			{Name: "MissingPL", Description: "Whether the priority level is missing.", Cell: danglingCell},
		},
	})
}

// prepareSchema gives the server's own schemas their condition from the start. Their levels are always in force.
func prepareSchema(c *kind.Call, s, old *v1.FlowSchema) error {
	if old == nil && c.User != nil && c.User.GetName() == user.APIServerUser {
		s.Status, _ = Status(s, true, c.Now)
	}
	return nil
}

// Status returns the status that a schema should have, given whether its level exists, and whether that is a change.
func Status(s *v1.FlowSchema, found bool, now time.Time) (status v1.FlowSchemaStatus, changed bool) {
	wanted := v1.FlowSchemaCondition{Type: v1.FlowSchemaConditionDangling, Status: v1.ConditionFalse, Reason: "Found"}
	outcome := "and it exists"
	if !found {
		wanted.Status, wanted.Reason, outcome = v1.ConditionTrue, "NotFound", "but there is no such object"
	}
	wanted.Message = fmt.Sprintf("This FlowSchema references the PriorityLevelConfiguration object named %q %s",
		s.Spec.PriorityLevelConfiguration.Name, outcome)
	for _, c := range s.Status.Conditions {
		if c.Type != wanted.Type {
			status.Conditions = append(status.Conditions, c)
		} else if wanted.LastTransitionTime = c.LastTransitionTime; c == wanted {
			return s.Status, false
		}
	}
	wanted.LastTransitionTime = metav1.NewTime(now.Truncate(time.Second))
	status.Conditions = append(status.Conditions, wanted)
	return status, true
}

func checkSchema(at check.At, schema, _ *v1.FlowSchema) {
	at, spec := at.Field("spec"), schema.Spec
	check.Between(at.Field("matchingPrecedence"), spec.MatchingPrecedence, 1, v1.FlowSchemaMaxMatchingPrecedence)
	if spec.MatchingPrecedence == 1 && schema.Name != v1.FlowSchemaNameExempt {
		at.Field("matchingPrecedence").Invalid(1, `is kept for the schema named "exempt"`)
	}
	if method := spec.DistinguisherMethod; method != nil {
		check.Enum(at.Field("distinguisherMethod", "type"), method.Type,
			v1.FlowDistinguisherMethodByNamespaceType, v1.FlowDistinguisherMethodByUserType)
	}
	at.Field("priorityLevelConfiguration", "name").Needs(spec.PriorityLevelConfiguration.Name, validation.IsDNS1123Subdomain)
	check.Each(at.Field("rules"), spec.Rules, checkRule)
	for _, fixed := range bootstrap.MandatoryFlowSchemas {
		if fixed.Name == schema.Name && !equality.Semantic.DeepEqual(fixed.Spec, spec) {
			at.Invalid(spec, "a schema of this name must have its standard spec")
		}
	}
}

func checkRule(at check.At, rule v1.PolicyRulesWithSubjects) {
	at.Field("subjects").Present(len(rule.Subjects) > 0)
	check.Each(at.Field("subjects"), rule.Subjects, checkSubject)
	if len(rule.ResourceRules)+len(rule.NonResourceRules) == 0 {
		at.Required("needs resourceRules or nonResourceRules")
	}
	check.Each(at.Field("resourceRules"), rule.ResourceRules, func(at check.At, r v1.ResourcePolicyRule) {
		checkVerbs(at.Field("verbs"), r.Verbs)
		checkChoice(at.Field("apiGroups"), r.APIGroups)
		checkChoice(at.Field("resources"), r.Resources)
		if (!r.ClusterScope || len(r.Namespaces) > 0) && checkChoice(at.Field("namespaces"), r.Namespaces) {
			check.Each(at.Field("namespaces"), r.Namespaces, func(at check.At, name string) {
				at.Is(name, validation.IsDNS1123Label)
			})
		}
	})
	check.Each(at.Field("nonResourceRules"), rule.NonResourceRules, func(at check.At, r v1.NonResourcePolicyRule) {
		checkVerbs(at.Field("verbs"), r.Verbs)
		if urls := at.Field("nonResourceURLs"); checkChoice(urls, r.NonResourceURLs) {
			check.Each(urls, r.NonResourceURLs, func(at check.At, url string) { at.Is(url, isPathPattern) })
		}
	})
}

func checkSubject(at check.At, s v1.Subject) {
	kinds := []v1.SubjectKind{v1.SubjectKindGroup, v1.SubjectKindServiceAccount, v1.SubjectKindUser}
	if !slices.Contains(kinds, s.Kind) {
		check.Enum(at.Field("kind"), s.Kind, kinds...)
		return
	}
	if checkMember(at.Field("user"), s.Kind == v1.SubjectKindUser, s.User != nil) {
		at.Field("user", "name").Present(s.User.Name != "")
	}
	if checkMember(at.Field("group"), s.Kind == v1.SubjectKindGroup, s.Group != nil) {
		at.Field("group", "name").Present(s.Group.Name != "")
	}
	if at := at.Field("serviceAccount"); checkMember(at, s.Kind == v1.SubjectKindServiceAccount, s.ServiceAccount != nil) {
		if s.ServiceAccount.Name != v1.NameAll {
			at.Field("name").Needs(s.ServiceAccount.Name, validation.IsDNS1123Subdomain)
		}
		at.Field("namespace").Needs(s.ServiceAccount.Namespace, validation.IsDNS1123Label)
	}
}

// checkChoice requires either "*" alone or a list of values, and reports whether it is the list.
func checkChoice(at check.At, values []string) bool {
	wild := slices.Contains(values, "*")
	if wild && len(values) > 1 {
		at.Invalid(values, `"*" must stand alone`)
	}
	return at.Present(len(values) > 0) && !wild
}

func checkVerbs(at check.At, verbs []string) {
	known := []string{"create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch"}
	if checkChoice(at, verbs) && slices.ContainsFunc(verbs, func(verb string) bool { return !slices.Contains(known, verb) }) {
		at.Add(field.NotSupported(at.Path(), verbs, known))
	}
}

func isPathPattern(path string) []string {
	fixed := strings.TrimSuffix(path, "/*")
	if !strings.HasPrefix(path, "/") || strings.Contains(path, "//") || strings.ContainsAny(fixed, "* ") {
		return []string{`must be an absolute path without spaces or empty segments, with "*" only as its whole last segment`}
	}
	return nil
}

func distinguisherCell(s *v1.FlowSchema, _ time.Time) any {
	if s.Spec.DistinguisherMethod == nil {
		return none
	}
	return string(s.Spec.DistinguisherMethod.Type)
}

func danglingCell(s *v1.FlowSchema, _ time.Time) any {
	for _, c := range s.Status.Conditions {
		if c.Type == v1.FlowSchemaConditionDangling {
			return string(c.Status)
		}
	}
	return "?"
}
