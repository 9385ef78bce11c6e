package authz

import (
	"cmp"
	"fmt"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/keelson-io/keelson/kind"
)

// grant is what a decision needs of a binding. Roles are looked up when they are used, so that changing
// one rebuilds nothing.
type grant struct {
	kind, name string
	role       rbacv1.RoleRef

	wording sync.Once
	words   string
}

// reason is worded on first use: most bindings are indexed many times for each time that they decide.
func (g *grant) reason() string {
	g.wording.Do(func() {
		g.words = fmt.Sprintf("RBAC: allowed by %s %q of %s %q", g.kind, g.name, g.role.Kind, g.role.Name)
	})
	return g.words
}

// index finds the bindings of one scope, a namespace or the cluster, by subject. It never changes.
type index struct {
	users, groups map[string][]*grant
}

// edition holds the indexes that have been needed at one revision of a binding resource.
type edition struct {
	revision int64
	scopes   map[string]index
}

// indexCache keeps the two newest editions, because requests that began just before a change still ask for the older one.
type indexCache struct {
	resource string

	// building lets one request build an index while those that need the same wait for it, and no one else.
	building sync.Mutex
	mu       sync.RWMutex
	editions [2]edition
}

// index returns the index of a scope as it is in cluster.
func (c *indexCache) index(cluster kind.Reader, scope string) (index, error) {
	revision := cluster.Revision(c.resource)
	if found, ok := c.lookup(revision, scope); ok {
		return found, nil
	}
	c.building.Lock()
	defer c.building.Unlock()
	if found, ok := c.lookup(revision, scope); ok {
		return found, nil
	}
	bindings, err := cluster.List(c.resource, scope)
	if err != nil {
		return index{}, err
	}
	built := newIndex(bindings)
	// Any caller can name any namespace; those that do not exist must not fill the cache.
	if scope == "" || len(bindings) > 0 || cluster.Has("namespaces", "", scope) {
		c.keep(revision, scope, built)
	}
	return built, nil
}

func (c *indexCache) lookup(revision int64, scope string) (index, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, e := range c.editions {
		if e.revision == revision && e.scopes != nil {
			found, ok := e.scopes[scope]
			return found, ok
		}
	}
	return index{}, false
}

func (c *indexCache) keep(revision int64, scope string, built index) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if newest := c.editions[0]; newest.scopes == nil || revision > newest.revision {
		c.editions = [2]edition{{revision: revision, scopes: map[string]index{}}, newest}
	}
	for _, e := range c.editions {
		if e.revision == revision && e.scopes != nil {
			e.scopes[scope] = built
		}
	}
}

func newIndex(bindings []kind.Object) index {
	if len(bindings) == 0 {
		return index{}
	}
	built := index{users: make(map[string][]*grant, len(bindings)), groups: map[string][]*grant{}}
	for _, obj := range bindings {
		switch b := obj.(type) {
		case *rbacv1.RoleBinding:
			built.add("RoleBinding", b, b.RoleRef, b.Subjects)
		case *rbacv1.ClusterRoleBinding:
			built.add("ClusterRoleBinding", b, b.RoleRef, b.Subjects)
		}
	}
	return built
}

func (x index) add(kindName string, binding kind.Object, role rbacv1.RoleRef, subjects []rbacv1.Subject) {
	g := &grant{kind: kindName, name: binding.GetName(), role: role}
	for _, subject := range subjects {
		switch subject.Kind {
		case rbacv1.UserKind:
			x.users[subject.Name] = append(x.users[subject.Name], g)
		case rbacv1.GroupKind:
			x.groups[subject.Name] = append(x.groups[subject.Name], g)
		case rbacv1.ServiceAccountKind:
			name := serviceaccount.MakeUsername(cmp.Or(subject.Namespace, binding.GetNamespace()), subject.Name)
			x.users[name] = append(x.users[name], g)
		}
	}
}
