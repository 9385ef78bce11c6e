package core

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

func limitRangeKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "LimitRange", Plural: "limitranges", Namespaced: true,
		ShortNames: []string{"limits"},
	}, kind.Rules[*corev1.LimitRange]{
		Default: defaultLimitRange,
		Prepare: func(c *kind.Call, r, _ *corev1.LimitRange) error {
			if r.Name == "" { // Alone among the kinds, it needs no name.
				r.Name = string(uuid.NewUUID())
				c.Name = r.Name
			}
			check.NilIfEmpty(&r.Spec.Limits)
			return nil
		},
		Validate: check.With(checkLimitRange),
		Traits:   quirk.Traits{CreateOnUpdate: true},
	})
}

func defaultLimitRange(r *corev1.LimitRange) {
	for i := range r.Spec.Limits {
		limit := &r.Spec.Limits[i]
		check.RoundAmounts(limit.Max, limit.Min, limit.Default, limit.DefaultRequest, limit.MaxLimitRequestRatio)
		if limit.Type == corev1.LimitTypeContainer {
			fillAmounts(&limit.Default, limit.Max)
			fillAmounts(&limit.DefaultRequest, limit.Default)
			fillAmounts(&limit.DefaultRequest, limit.Min)
		}
	}
}

// fillAmounts adds to a list the resources that only from has.
func fillAmounts(list *corev1.ResourceList, from corev1.ResourceList) {
	for name, amount := range from {
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		if _, has := (*list)[name]; !has {
			(*list)[name] = amount.DeepCopy()
		}
	}
}

func checkLimitRange(at check.At, r, _ *corev1.LimitRange) {
	types := check.Unique[corev1.LimitType]{}
	for i, limit := range r.Spec.Limits {
		at := at.Field("spec", "limits").Index(i)
		at.Field("type").Is(string(limit.Type), isLimitType)
		types.Check(at.Field("type"), limit.Type)

		lists := map[string]corev1.ResourceList{
			"min": limit.Min, "max": limit.Max, "default": limit.Default, "defaultRequest": limit.DefaultRequest,
			"maxLimitRequestRatio": limit.MaxLimitRequestRatio,
		}
		format := isResource
		switch limit.Type {
		case corev1.LimitTypeContainer:
			format = check.ComputeResource
		case corev1.LimitTypePod:
			format = check.ComputeResource
			for _, field := range []string{"default", "defaultRequest"} {
				if len(lists[field]) > 0 {
					at.Field(field).Forbidden("a pod has no defaults; give them for the type Container")
				}
				delete(lists, field)
			}
		case corev1.LimitTypePersistentVolumeClaim:
			_, hasMin := limit.Min[corev1.ResourceStorage]
			if _, hasMax := limit.Max[corev1.ResourceStorage]; !hasMin && !hasMax {
				at.Field("limits").Required("a min or a max for storage")
			}
		}
		for field, list := range lists {
			for name := range list {
				at.Field(field).Key(string(name)).Is(string(name), format)
			}
		}
		checkLimitOrder(at, lists)
		checkLimitRatios(at.Field("maxLimitRequestRatio"), &limit)
	}
}

// checkLimitOrder requires min <= defaultRequest <= default <= max, of those that are given.
func checkLimitOrder(at check.At, lists map[string]corev1.ResourceList) {
	for _, rule := range []struct{ lower, upper, blamed string }{
		{"min", "max", "min"},
		{"min", "defaultRequest", "defaultRequest"},
		{"defaultRequest", "max", "defaultRequest"},
		{"defaultRequest", "default", "defaultRequest"},
		{"min", "default", "default"},
		{"default", "max", "default"},
	} {
		for name, lower := range lists[rule.lower] {
			if upper, ok := lists[rule.upper][name]; ok && lower.Cmp(upper) > 0 {
				blamed := lists[rule.blamed][name]
				detail := fmt.Sprintf("%s (%s) must not be above %s (%s)", rule.lower, &lower, rule.upper, &upper)
				at.Field(rule.blamed).Key(string(name)).Invalid(blamed.String(), detail)
			}
		}
	}
	for name, request := range lists["defaultRequest"] {
		if limit, ok := lists["default"][name]; ok && !check.Overcommittable(name) && !request.Equal(limit) {
			at.Field("defaultRequest").Key(string(name)).Invalid(request.String(), "must equal default for this resource")
		}
	}
}

func checkLimitRatios(at check.At, limit *corev1.LimitRangeItem) {
	for name, amount := range limit.MaxLimitRequestRatio {
		ratio := amount.AsApproximateFloat64()
		least, hasMin := limit.Min[name]
		most, hasMax := limit.Max[name]
		if ratio < 1 {
			at.Key(string(name)).Invalid(amount.String(), "must be at least 1")
		} else if hasMin && hasMax && ratio > most.AsApproximateFloat64()/least.AsApproximateFloat64()*(1+rounding) {
			at.Key(string(name)).Invalid(amount.String(), "must not be above max divided by min")
		}
	}
}

// rounding keeps a ratio of exactly max/min from failing on the last bit of a float.
const rounding = 1e-12

func isLimitType(name string) []string {
	switch corev1.LimitType(name) {
	case corev1.LimitTypePod, corev1.LimitTypeContainer, corev1.LimitTypePersistentVolumeClaim:
		return nil
	}
	if !strings.Contains(name, "/") {
		return []string{"must be Pod, Container, PersistentVolumeClaim, or a name with a domain"}
	}
	return content.IsLabelKey(name)
}

func isResource(name string) []string {
	if corev1.ResourceName(name) == corev1.ResourceStorage {
		return nil
	}
	return isQuotaResource(name)
}
