// Package aggregation fills each ClusterRole that has an aggregation rule with the rules of those it selects.
package aggregation

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-io/keelson/internal/controller"
)

const clusterRoles = "/apis/rbac.authorization.k8s.io/v1/clusterroles"

type aggregator struct {
	controller.Env
	// The queue has one key, since any role may feed any other.
	*controller.Queue[struct{}]
}

// New returns the controller that aggregates ClusterRoles.
func New(env controller.Env) controller.Controller {
	a := &aggregator{Env: env}
	a.Queue = controller.NewQueue(env, controller.Work[struct{}]{
		Task: "aggregate roles", Do: a.aggregate, Workers: 1, Paced: true,
	})
	return a
}

func (a *aggregator) Watches(r *controller.Resource) bool {
	return r.Is(rbacv1.GroupName, "clusterroles")
}

func (a *aggregator) Observe(e *controller.Event) {
	if e.Type != controller.Reset && e.Type != controller.Existing {
		a.Add(struct{}{})
	}
}

func (a *aggregator) aggregate(ctx context.Context, _ struct{}) error {
	p := pass{visited: map[*rbacv1.ClusterRole]bool{}}
	err := controller.List(ctx, a.Client, clusterRoles, func(role *rbacv1.ClusterRole) { p.roles = append(p.roles, role) })
	if err != nil {
		return err
	}
	for _, role := range p.roles {
		p.fill(role)
	}
	for _, role := range p.changed {
		err = errors.Join(err, controller.IgnoreNotFound(a.Update(ctx, clusterRoles+"/"+url.PathEscape(role.Name), role)))
	}
	return err
}

// pass works out the rules of all roles, which come sorted by name.
type pass struct {
	roles   []*rbacv1.ClusterRole
	visited map[*rbacv1.ClusterRole]bool
	changed []*rbacv1.ClusterRole
}

// fill gives a role its rules, after filling those that feed it. The order is by selector and then by
// name, as kube-controller-manager has it: with any other the two would undo each other's work.
func (p *pass) fill(role *rbacv1.ClusterRole) {
	if role.AggregationRule == nil || p.visited[role] {
		return
	}
	p.visited[role] = true
	var rules []rbacv1.PolicyRule
	have := map[string]bool{}
	for _, source := range p.sources(role) {
		p.fill(source)
		for _, rule := range source.Rules {
			if key := keyOf(rule); !have[key] {
				have[key], rules = true, append(rules, rule)
			}
		}
	}
	if !slices.EqualFunc(rules, role.Rules, func(a, b rbacv1.PolicyRule) bool { return keyOf(a) == keyOf(b) }) {
		role.Rules, p.changed = rules, append(p.changed, role)
	}
}

func (p *pass) sources(role *rbacv1.ClusterRole) (sources []*rbacv1.ClusterRole) {
	for _, given := range role.AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&given)
		if err != nil {
			continue // A malformed selector grants nothing.
		}
		for _, other := range p.roles {
			if other != role && selector.Matches(labels.Set(other.Labels)) {
				sources = append(sources, other)
			}
		}
	}
	return sources
}

func keyOf(rule rbacv1.PolicyRule) string {
	return fmt.Sprintf("%q", [][]string{rule.Verbs, rule.APIGroups, rule.Resources, rule.ResourceNames, rule.NonResourceURLs})
}
