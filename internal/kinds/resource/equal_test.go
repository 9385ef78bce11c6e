package resource

import (
	"testing"

	v1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestOpaqueParametersChangeOnlyWithTheirMeaning(t *testing.T) {
	configured := func(parameters string) *claim {
		c := &claim{}
		c.Spec.Devices.Config = make([]v1.DeviceClaimConfiguration, 1)
		raw := runtime.RawExtension{Raw: []byte(parameters)}
		c.Spec.Devices.Config[0].Opaque = &v1.OpaqueDeviceConfiguration{Driver: "d", Parameters: raw}
		return c
	}
	old := configured(`{"a":9007199254740993,"b":"\u003c"}`)
	for parameters, same := range map[string]bool{
		`{ "b": "<", "a": 9007199254740993 }`: true,
		`{"a":9007199254740992,"b":"<"}`:      false,
	} {
		if errs := claims().Validate(configured(parameters), old); (len(errs) == 0) != same {
			t.Errorf("update to %s: got %v, want it accepted: %t", parameters, errs, same)
		}
	}
}
