package garbage_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/controller/controllertest"
)

// model has the owners of each object that exists.
type model map[string][]string

// settle removes objects that had owners and have none left, and references to what has gone.
func (m model) settle() {
	for again := true; again; {
		again = false
		for name, owners := range m {
			left := slices.DeleteFunc(slices.Clone(owners), func(owner string) bool { _, ok := m[owner]; return !ok })
			if m[name] = left; len(owners) > 0 && len(left) == 0 {
				delete(m, name)
				again = true
			}
		}
	}
}

func (m model) delete(name, policy string) {
	delete(m, name)
	if policy == "Orphan" {
		for other, owners := range m {
			m[other] = slices.DeleteFunc(owners, func(owner string) bool { return owner == name })
		}
	}
	m.settle()
}

// observe returns the objects whose names have a prefix, as a model.
func (c cluster) observe(t *testing.T, prefix string) model {
	seen := model{}
	for _, collection := range []string{configMaps, secrets, leases} {
		var objects metav1.PartialObjectMetadataList
		if err := json.Unmarshal(c.Get(collection).Body, &objects); err != nil {
			t.Fatal(err)
		}
		for _, obj := range objects.Items {
			if strings.HasPrefix(obj.Name, prefix) {
				seen[obj.Name] = obj.Finalizers // None may be left.
				for _, ref := range obj.OwnerReferences {
					seen[obj.Name] = append(seen[obj.Name], ref.Name)
				}
			}
		}
	}
	return seen
}

// randomGraph makes objects of several kinds that own each other in any way, and some that have a missing owner.
func (c cluster) randomGraph(random *rand.Rand, prefix string) (model, map[string]object) {
	m, objects := model{}, map[string]object{}
	for i := range 12 {
		name := fmt.Sprint(prefix, i)
		objects[name] = c.add([]string{configMaps, secrets, leases}[random.IntN(3)], name)
	}
	names := slices.Sorted(maps.Keys(objects))
	for _, name := range names {
		var owners []string
		m[name] = nil
		for _, i := range random.Perm(len(names) + 1)[:[]int{0, 1, 1, 1, 2, 3}[random.IntN(6)]] {
			owner, ref := "missing", missing()
			if i < len(names) {
				owner, ref = names[i], objects[names[i]].ref
			}
			if random.IntN(4) == 0 {
				ref = strings.Replace(ref, "true", "false", 1)
			}
			m[name], owners = append(m[name], owner), append(owners, ref)
		}
		c.own(objects[name], owners...)
	}
	m.settle()
	return m, objects
}

func TestRandomGraphsEndAsTheModelDoes(t *testing.T) {
	c := start(t)
	for seed := range uint64(12) {
		random, prefix := rand.New(rand.NewPCG(seed, 0)), fmt.Sprintf("seed%d-", seed)
		m, objects := c.randomGraph(random, prefix)
		for step := "making the graph"; ; {
			controllertest.Until(t, "after "+step+", the state", fmt.Sprint(m), func() string { return fmt.Sprint(c.observe(t, prefix)) })
			if len(m) == 0 {
				break
			}
			name := slices.Sorted(maps.Keys(m))[random.IntN(len(m))]
			policy := []string{"Background", "Foreground", "Orphan"}[random.IntN(3)]
			step = fmt.Sprintf("deleting %s (%s) from %v", name, policy, m)
			c.Delete(objects[name].path + "?propagationPolicy=" + policy)
			m.delete(name, policy)
		}
	}
}
