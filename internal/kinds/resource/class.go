package resource

import (
	corev1 "k8s.io/api/core/v1"
	v1 "k8s.io/api/resource/v1"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

func classes() *kind.Kind {
	return define(kind.Names{Kind: "DeviceClass", Plural: "deviceclasses"}, kind.Rules[*v1.DeviceClass]{
		Validate:      check.With(checkClass),
		NewGeneration: func(c, old *v1.DeviceClass) bool { return !sameness().DeepEqual(c.Spec, old.Spec) },
	})
}

func checkClass(at check.At, class, _ *v1.DeviceClass) {
	at, spec := at.Field("spec"), class.Spec
	checkSelectors(at, spec.Selectors)
	checkList(at.Field("config"), spec.Config, v1.DeviceConfigMaxSize, func(at check.At, c v1.DeviceClassConfiguration) {
		checkConfig(at, c.DeviceConfiguration)
	})
	if name := spec.ExtendedResourceName; name != nil && !check.ExtendedResource(corev1.ResourceName(*name)) {
		at.Field("extendedResourceName").Invalid(*name, `must be a name in a domain of your own, as "example.com/gpu" is`)
	}
}
