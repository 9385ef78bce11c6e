package podspec

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/spelling"
)

func checkContainerResourceName(at check.At, name corev1.ResourceName) {
	if name != corev1.ResourceCPU && name != corev1.ResourceMemory { // the usual two need no parsing
		at.Is(string(name), check.ComputeResource)
	}
}

func checkPodResourceName(at check.At, name corev1.ResourceName) {
	known := strings.Contains(string(name), "/") || name == corev1.ResourceEphemeralStorage || name == corev1.ResourceStorage
	switch {
	case !at.Passes(func() { at.Is(string(name), spelling.LabelKey) }) || check.HugePages(name):
	case known:
		check.Enum(at, name, corev1.ResourceCPU, corev1.ResourceHugePagesPrefix, corev1.ResourceMemory)
	case name != corev1.ResourceCPU && name != corev1.ResourceMemory:
		at.Invalid(name, "must be cpu, memory or hugepages-SIZE")
	}
}

func (s *subject) checkRequirements(at check.At, r *corev1.ResourceRequirements, checkName func(check.At, corev1.ResourceName)) {
	var hugePages, compute bool
	for _, side := range sides(r) {
		for name, quantity := range side.list {
			at := at.Field(side.name).Key(string(name))
			checkName(at, name)
			checkQuantity(at, name, quantity)
			hugePages = hugePages || check.HugePages(name)
			compute = compute || name == corev1.ResourceCPU || name == corev1.ResourceMemory
		}
	}
	if hugePages && !compute {
		at.Forbidden("huge pages need cpu or memory beside them")
	}
	for name, request := range r.Requests {
		switch limit, limited := r.Limits[name]; {
		case !limited && !check.Overcommittable(name):
			at.Field("limits").Required(fmt.Sprintf("%s cannot be overcommitted, so its request needs an equal limit", name))
		case limited && !check.Overcommittable(name) && request.Cmp(limit) != 0:
			at.Field("requests").Invalid(text(request), fmt.Sprintf("must be equal to %s limit of %s", name, text(limit)))
		case limited && request.Cmp(limit) > 0:
			at.Field("requests").Invalid(text(request),
				fmt.Sprintf("must be less than or equal to %s limit of %s", name, text(limit)))
		}
	}
	if len(r.Claims) > 0 {
		s.checkClaimUses(at.Field("claims"), r.Claims)
	}
}

// side is the limits or the requests of some requirements.
type side struct {
	name string
	list corev1.ResourceList
}

func sides(r *corev1.ResourceRequirements) [2]side {
	return [...]side{{"limits", r.Limits}, {"requests", r.Requests}}
}

// text words a copy of a quantity, since String writes to its receiver.
func text(quantity resource.Quantity) string { return quantity.String() }

func isWhole(quantity resource.Quantity) bool { return quantity.MilliValue()%1000 == 0 }

func checkQuantity(at check.At, name corev1.ResourceName, quantity resource.Quantity) {
	at.AmountOf(name, quantity)
	if size, huge := strings.CutPrefix(string(name), corev1.ResourceHugePagesPrefix); huge {
		if page := pageBytes(size); page <= 0 || quantity.Value()%page != 0 {
			at.Invalid(text(quantity), "must be a whole number of pages of size "+size)
		}
	}
}

// pageBytes returns the size in the name of a resource of huge pages, or 0 if it is none. No page is written
// with an exponent or at great length, and to parse one that is could take hours.
func pageBytes(size string) int64 {
	if len(size) > content.DNS1123LabelMaxLength || strings.ContainsAny(size, "eE") {
		return 0
	}
	page, err := resource.ParseQuantity(size)
	if err != nil || !isWhole(page) {
		return 0
	}
	return page.Value()
}

// checkClaims validates the Pod's claims on devices, and notes their names.
func (s *subject) checkClaims(spec check.At) {
	if len(s.ResourceClaims) == 0 {
		return
	}
	s.claims = map[string]bool{}
	names := check.Unique[string]{}
	for i, claim := range s.ResourceClaims {
		at := spec.Field("resourceClaims").Index(i)
		s.claims[claim.Name] = true
		if at.Passes(func() { at.Field("name").Needs(claim.Name, spelling.Label) }) {
			names.Check(at.Field("name"), claim.Name)
		}
		if count(claim.ResourceClaimName != nil, claim.ResourceClaimTemplateName != nil) != 1 {
			at.Invalid(claim.Name, "needs exactly one of resourceClaimName and resourceClaimTemplateName")
		}
		if claim.ResourceClaimName != nil {
			at.Field("resourceClaimName").Is(*claim.ResourceClaimName, spelling.Subdomain)
		}
		if claim.ResourceClaimTemplateName != nil {
			at.Field("resourceClaimTemplateName").Is(*claim.ResourceClaimTemplateName, spelling.Subdomain)
		}
	}
}

// checkClaimUses lets a container use a claim once as a whole, or once for each request in it.
func (s *subject) checkClaimUses(list check.At, uses []corev1.ResourceClaim) {
	seen, named := map[corev1.ResourceClaim]bool{}, map[string]bool{}
	for i, use := range uses {
		at := list.Index(i)
		if !at.Present(use.Name != "") {
			continue
		}
		if seen[use] || seen[corev1.ResourceClaim{Name: use.Name}] || use.Request == "" && named[use.Name] {
			at.Duplicate(use.Name)
		}
		seen[use], named[use.Name] = true, true
		at.Field("request").Optional(use.Request, spelling.Label)
		if !s.claims[use.Name] {
			at.NotFound(use.Name)
		}
	}
}

// CheckOverhead validates what a Pod needs besides its containers, as if it were the limits of one more.
func CheckOverhead(at check.At, overhead corev1.ResourceList) {
	new(subject).checkRequirements(at, &corev1.ResourceRequirements{Limits: overhead}, checkContainerResourceName)
}

func (s *subject) checkPodResources(spec check.At) {
	if len(s.Overhead) > 0 {
		CheckOverhead(spec.Field("overhead"), s.Overhead)
	}
	if s.Resources == nil || s.runsOn(corev1.Windows) {
		return
	}
	at := spec.Field("resources")
	forbid(at, "only containers can use claims", member{"claims", s.Resources.Claims != nil})
	s.checkRequirements(at, s.Resources, checkPodResourceName)

	pod := &corev1.Pod{Spec: *s.PodSpec}
	for name, sum := range resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if request, set := s.Resources.Requests[name]; set && request.Cmp(sum) < 0 {
			at.Field("requests").Key(string(name)).Invalid(text(request), "must cover the containers' requests of "+text(sum))
		}
	}
	for name, sum := range resourcehelper.AggregateContainerLimits(pod, resourcehelper.PodResourcesOptions{}) {
		if limit, set := s.Resources.Limits[name]; set && check.HugePages(name) && limit.Cmp(sum) < 0 {
			at.Field("limits").Key(string(name)).Invalid(text(limit), "must cover the containers' limits of "+text(sum))
		}
	}
	for i := range s.Containers {
		for name, own := range s.Containers[i].Resources.Limits {
			if limit, set := s.Resources.Limits[name]; set && own.Cmp(limit) > 0 {
				at.Field(mainList).Index(i).Key(string(name)).Field("limits").Invalid(text(own),
					"must be within the Pod's limit of "+text(limit))
			}
		}
	}
}
