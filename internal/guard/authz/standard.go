package authz

import (
	_ "embed"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/kind"
)

const aggregateTo = rbacv1.GroupName + "/aggregate-to-"

// standardPolicy explains its own form. It is part of the program, so a test, not the parser, finds its mistakes.
//
//go:embed standard.txt
var standardPolicy string

// Standard returns the roles and bindings that a workspace starts with, as new objects. The aggregated
// roles already have their rules.
func Standard() []kind.Object {
	var objects []kind.Object
	gathered := map[string][]rbacv1.PolicyRule{}
	for paragraph := range strings.SplitSeq(standardPolicy, "\n\n") {
		if strings.HasPrefix(paragraph, "#") {
			continue
		}
		role := parseRole(paragraph)
		if role.gathers {
			role.rules = gathered[role.name]
		}
		if role.joins != "" {
			for _, rule := range role.rules {
				gathered[role.joins] = append(gathered[role.joins], *rule.DeepCopy())
			}
		}
		objects = append(objects, role.object())
		if role.binding != "" {
			objects = append(objects, role.bindingObject())
		}
	}
	return objects
}

// standardRole is one paragraph of the policy.
type standardRole struct {
	namespace, name string
	rules           []rbacv1.PolicyRule
	gathers         bool
	joins           string
	binding         string
	subjects        []rbacv1.Subject
}

func parseRole(paragraph string) standardRole {
	title, body, _ := strings.Cut(paragraph, "\n")
	var role standardRole
	role.name, role.namespace, _ = strings.Cut(title, " in ")
	for line := range strings.Lines(body) {
		switch words := strings.Fields(line); words[0] {
		case "gathers":
			role.gathers = true
		case "joins":
			role.joins = words[1]
		case "for":
			role.binding = role.name
			for _, word := range words[1:] {
				role.subjects = append(role.subjects, parseSubject(word))
			}
		case "through":
			role.binding = words[1]
		default:
			role.rules = append(role.rules, parseRule(words))
		}
	}
	return role
}

func parseSubject(word string) rbacv1.Subject {
	switch sort, name, _ := strings.Cut(word, "="); sort {
	case "user":
		return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: name}
	case "group":
		return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: name}
	default:
		return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: name}
	}
}

func parseRule(words []string) rbacv1.PolicyRule {
	var rule rbacv1.PolicyRule
	for verb := range strings.SplitSeq(words[0], ",") {
		switch verb {
		case "read":
			rule.Verbs = append(rule.Verbs, "get", "list", "watch")
		case "write":
			rule.Verbs = append(rule.Verbs, "create", "delete", "deletecollection", "patch", "update")
		default:
			rule.Verbs = append(rule.Verbs, verb)
		}
	}
	slices.Sort(rule.Verbs)
	if words[1] == "path" {
		rule.NonResourceURLs = words[2:]
		return rule
	}
	for group := range strings.SplitSeq(words[1], ",") {
		if group == "core" {
			group = ""
		}
		rule.APIGroups = append(rule.APIGroups, group)
	}
	for _, word := range words[2:] {
		if name, named := strings.CutPrefix(word, "="); named {
			rule.ResourceNames = append(rule.ResourceNames, name)
		} else {
			rule.Resources = append(rule.Resources, word)
		}
	}
	return rule
}

func (r *standardRole) object() kind.Object {
	meta := r.meta(r.name)
	if r.namespace != "" {
		return &rbacv1.Role{TypeMeta: typeMeta("Role"), ObjectMeta: meta, Rules: r.rules}
	}
	role := &rbacv1.ClusterRole{TypeMeta: typeMeta("ClusterRole"), ObjectMeta: meta, Rules: r.rules}
	if r.joins != "" {
		role.Labels[aggregateTo+r.joins] = "true"
	}
	if r.gathers {
		role.AggregationRule = &rbacv1.AggregationRule{
			ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{aggregateTo + r.name: "true"}}},
		}
	}
	return role
}

func (r *standardRole) bindingObject() kind.Object {
	meta := r.meta(r.binding)
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: r.name}
	if r.namespace != "" {
		ref.Kind = "Role"
		return &rbacv1.RoleBinding{TypeMeta: typeMeta("RoleBinding"), ObjectMeta: meta, RoleRef: ref, Subjects: r.subjects}
	}
	return &rbacv1.ClusterRoleBinding{
		TypeMeta: typeMeta("ClusterRoleBinding"), ObjectMeta: meta, RoleRef: ref, Subjects: r.subjects,
	}
}

func (r *standardRole) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:   r.namespace,
		Name:        name,
		Labels:      map[string]string{"kubernetes.io/bootstrapping": "rbac-defaults"},
		Annotations: map[string]string{rbacv1.AutoUpdateAnnotationKey: "true"},
	}
}

func typeMeta(kindName string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kindName}
}
