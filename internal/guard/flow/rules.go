package flow

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/kind"
)

const (
	schemaResource = "flowschemas." + v1.GroupName
	levelResource  = "prioritylevelconfigurations." + v1.GroupName

	// standardConcurrency is what the levels' shares divide, as in a kube-apiserver with its default flags.
	standardConcurrency = 600
	// leastShare keeps a level with no shares moving.
	leastShare = 1.0 / 200
	// tenantLabel stands in metrics for every name that a workspace has made up.
	tenantLabel = "(workspace)"
)

// level is a PriorityLevelConfiguration, seen among the others of its workspace.
type level struct {
	name string
	// uid is the value of the header that names the level. Answers share it.
	uid []string
	// weight is the level's nominal part of its workspace. ceiling is the part of the server that it may reach by
	// borrowing, or 0 for any, and floor the part that it never lends.
	weight, ceiling, floor float64
	// concurrency is how many requests of one flow may be under way. flowQueue is how many more may wait, or 0 if the
	// level rejects, and levelQueue how many of all its flows.
	concurrency, flowQueue, levelQueue int
	// free is set for the root's exempt level, which nothing holds back.
	free bool
	// delivers is set for the level of watch events, which no object describes.
	delivers bool
}

// schema is a FlowSchema whose level exists.
type schema struct {
	name   string
	uid    []string
	spec   *v1.FlowSchemaSpec
	level  *level
	labels labels
}

// rules is the flow control of one workspace at one revision.
type rules struct {
	schemaRevision, levelRevision int64
	// schemas is in the order of matching.
	schemas  []*schema
	catchAll *schema
	levels   map[string]*level
}

// Standard returns new copies of the standard levels and schemas. They are in force wherever no object of the same
// name is stored.
func Standard() (objects []kind.Object) {
	for _, l := range standardLevels() {
		objects = append(objects, l.DeepCopy())
	}
	for _, s := range standardSchemas() {
		objects = append(objects, s.DeepCopy())
	}
	return objects
}

func standardLevels() []*v1.PriorityLevelConfiguration {
	return slices.Concat(bootstrap.MandatoryPriorityLevelConfigurations, bootstrap.SuggestedPriorityLevelConfigurations)
}

func standardSchemas() []*v1.FlowSchema {
	return slices.Concat(bootstrap.MandatoryFlowSchemas, bootstrap.SuggestedFlowSchemas)
}

// overlay returns the stored objects of a resource by name, and the standard ones that are not stored.
func overlay[T kind.Object](cluster kind.Reader, resource string, standard []T) (map[string]T, error) {
	stored, err := kind.List[T](cluster, resource, "")
	all := map[string]T{}
	for _, obj := range append(standard, stored...) {
		all[obj.GetName()] = obj
	}
	return all, err
}

func readRules(cluster kind.Reader, root bool) (*rules, error) {
	levels, err := overlay(cluster, levelResource, standardLevels())
	if err != nil {
		return nil, err
	}
	schemas, err := overlay(cluster, schemaResource, standardSchemas())
	if err != nil {
		return nil, err
	}
	r := &rules{schemaRevision: cluster.Revision(schemaResource), levelRevision: cluster.Revision(levelResource), levels: divide(levels, root)}
	for _, given := range slices.SortedFunc(maps.Values(schemas), func(a, b *v1.FlowSchema) int {
		return cmp.Or(cmp.Compare(a.Spec.MatchingPrecedence, b.Spec.MatchingPrecedence), strings.Compare(a.Name, b.Name))
	}) {
		l := r.levels[given.Spec.PriorityLevelConfiguration.Name]
		if l == nil {
			continue
		}
		s := &schema{name: given.Name, uid: uidOf(given), spec: &given.Spec, level: l, labels: labels{given.Name, l.name}}
		if !root {
			s.labels = labels{standardName(standardSchemas(), s.name), standardName(standardLevels(), l.name)}
		}
		if r.schemas = append(r.schemas, s); s.name == v1.FlowSchemaNameCatchAll {
			r.catchAll = s
		}
	}
	return r, nil
}

func uidOf(obj kind.Object) []string { return []string{cmp.Or(string(obj.GetUID()), obj.GetName())} }

func standardName[T kind.Object](standard []T, name string) string {
	if slices.ContainsFunc(standard, func(obj T) bool { return obj.GetName() == name }) {
		return name
	}
	return tenantLabel
}

// shares returns a level's nominal shares, and how many of them it lends.
func shares(spec *v1.PriorityLevelConfigurationSpec) (nominal, lendable float64) {
	var count, percent *int32
	if spec.Limited != nil {
		count, percent = spec.Limited.NominalConcurrencyShares, spec.Limited.LendablePercent
	} else if spec.Exempt != nil {
		count, percent = spec.Exempt.NominalConcurrencyShares, spec.Exempt.LendablePercent
	}
	nominal = float64(ptr.Deref(count, 0))
	return nominal, nominal * float64(ptr.Deref(percent, 0)) / 100
}

// divide works out each level's part.
func divide(given map[string]*v1.PriorityLevelConfiguration, root bool) map[string]*level {
	var total, pool float64 // The level "catch-all" always has shares.
	for _, g := range given {
		nominal, lendable := shares(&g.Spec)
		total, pool = total+nominal, pool+lendable
	}
	levels := map[string]*level{}
	for name, g := range given {
		l := unlimited(name)
		levels[name], l.uid = l, uidOf(g)
		limited := g.Spec.Limited
		if limited == nil {
			l.free = root
			continue
		}
		nominal, lendable := shares(&g.Spec)
		borrowed := pool - lendable
		if percent := limited.BorrowingLimitPercent; percent != nil {
			borrowed = min(borrowed, nominal*float64(*percent)/100)
		}
		l.weight, l.ceiling = max(nominal/total, leastShare), max((nominal+borrowed)/total, leastShare)
		l.floor = (nominal - lendable) / total
		l.concurrency = max(int(math.Ceil(standardConcurrency*(nominal+borrowed)/total)), 1)
		l.flowQueue, l.levelQueue = 0, 0
		if q := limited.LimitResponse.Queuing; q != nil {
			length := min(int(q.QueueLengthLimit), mostRequests)
			l.flowQueue, l.levelQueue = min(int(q.HandSize), mostRequests)*length, min(int(q.Queues), mostRequests)*length
		}
	}
	return levels
}

// unlimited returns a level that only its workspace's share holds back, and that weighs as much as all limited ones.
func unlimited(name string) *level {
	return &level{name: name, weight: 1, concurrency: standardConcurrency, flowQueue: mostRequests, levelQueue: mostRequests}
}

// classify returns the first schema that matches a request, and what tells its flow from the schema's others.
func (r *rules) classify(a *authorizer.AttributesRecord) (*schema, string) {
	s := r.catchAll // for a user who is in neither of its groups
	if i := slices.IndexFunc(r.schemas, func(s *schema) bool { return matches(s.spec, a) }); i >= 0 {
		s = r.schemas[i]
	}
	switch method := s.spec.DistinguisherMethod; {
	case method != nil && method.Type == v1.FlowDistinguisherMethodByNamespaceType:
		return s, a.Namespace
	case method != nil, s.level.ceiling == 0:
		// The exempt schema can name no method, and one administrator's flood is not to hold up the next.
		return s, a.User.GetName()
	}
	return s, ""
}

func matches(spec *v1.FlowSchemaSpec, a *authorizer.AttributesRecord) bool {
	for i := range spec.Rules {
		if rule := &spec.Rules[i]; hasSubject(rule.Subjects, a.User) && covers(rule, a) {
			return true
		}
	}
	return false
}

func hasSubject(subjects []v1.Subject, who user.Info) bool {
	name, groups := who.GetName(), who.GetGroups()
	for i := range subjects {
		switch s := &subjects[i]; {
		case s.User != nil && (s.User.Name == v1.NameAll || s.User.Name == name),
			s.Group != nil && (s.Group.Name == v1.NameAll || slices.Contains(groups, s.Group.Name)),
			s.ServiceAccount != nil && isAccount(s.ServiceAccount, name):
			return true
		}
	}
	return false
}

func isAccount(account *v1.ServiceAccountSubject, username string) bool {
	rest, is := strings.CutPrefix(username, serviceaccount.ServiceAccountUsernamePrefix)
	namespace, name, whole := strings.Cut(rest, serviceaccount.ServiceAccountUsernameSeparator)
	return is && whole && namespace == account.Namespace && (account.Name == v1.NameAll || account.Name == name)
}

func covers(rule *v1.PolicyRulesWithSubjects, a *authorizer.AttributesRecord) bool {
	if !a.ResourceRequest {
		return slices.ContainsFunc(rule.NonResourceRules, func(r v1.NonResourcePolicyRule) bool {
			return has(r.Verbs, a.Verb) && slices.ContainsFunc(r.NonResourceURLs, func(url string) bool { return coversPath(url, a.Path) })
		})
	}
	for i := range rule.ResourceRules {
		r := &rule.ResourceRules[i]
		placed := a.Namespace == "" && r.ClusterScope || a.Namespace != "" && has(r.Namespaces, a.Namespace)
		if placed && has(r.Verbs, a.Verb) && has(r.APIGroups, a.APIGroup) && hasResource(r.Resources, a) {
			return true
		}
	}
	return false
}

// has reports whether a list is the wildcard, which stands alone, or holds a value.
func has(list []string, value string) bool {
	return len(list) == 1 && list[0] == "*" || slices.Contains(list, value)
}

func hasResource(list []string, a *authorizer.AttributesRecord) bool {
	return slices.ContainsFunc(list, func(entry string) bool {
		resource, subresource, _ := strings.Cut(entry, "/")
		// An agent's report takes the place of a kubelet's writes of its status and its Lease, and so has their priority.
		reports := entry == "nodes/status" && a.Subresource == "report" && a.Verb == "create"
		return entry == v1.ResourceAll || resource == a.Resource && (subresource == a.Subresource || reports)
	})
}

// coversPath takes a pattern for the path itself and for all below it, whether or not it ends with "/*".
func coversPath(pattern, path string) bool {
	below, found := strings.CutPrefix(path, strings.TrimSuffix(pattern, "*"))
	return found && (below == "" || below[0] == '/' || strings.HasSuffix(pattern, "*") || strings.HasSuffix(pattern, "/"))
}
