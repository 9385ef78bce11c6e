package aggregate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/kinds/apiregistration"
)

func TestMergingListsEachVersionOnceAndInTheOrderOfPriority(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var local []discoveryv2.APIGroupDiscovery
		var others []Version
		// Here stale marks the versions that come from elsewhere.
		wanted, priority := map[string]discoveryv2.DiscoveryFreshness{}, map[string]int32{}
		for _, name := range []string{"apps", "batch", "a.example", "b.example", "c.example"} {
			group := discoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: name}}
			for _, version := range []string{"v1", "v1beta1"} {
				p, _ := apiregistration.LocalPriority(name, version)
				entry, here, elsewhere := discoveryv2.APIVersionDiscovery{Version: version}, random.IntN(2) == 0, random.IntN(3) == 0
				if here = here || name == "apps" || name == "batch"; here {
					group.Versions = append(group.Versions, entry)
				}
				if elsewhere {
					p, entry.Freshness = apiregistration.Priority{OfGroup: 1 + random.Int32N(20000), OfVersion: 1}, discoveryv2.DiscoveryFreshnessStale
					others = append(others, Version{name, p, entry})
				}
				if here || elsewhere {
					wanted[name+"/"+version], priority[name] = entry.Freshness, max(priority[name], p.OfGroup)
				}
			}
			if group.Versions != nil {
				local = append(local, group)
			}
		}
		merged, got := Merge(local, others), map[string]discoveryv2.DiscoveryFreshness{}
		count := 0
		for _, group := range merged {
			for _, v := range group.Versions {
				got[group.Name+"/"+v.Version] = v.Freshness
				count++
			}
		}
		ordered := slices.IsSortedFunc(merged, func(a, b discoveryv2.APIGroupDiscovery) int { return int(priority[b.Name] - priority[a.Name]) })
		if !ordered || count != len(wanted) || fmt.Sprint(got) != fmt.Sprint(wanted) {
			t.Fatalf("seed %d: got %v, want %v by %v", seed, merged, wanted, priority)
		}
	}
}
