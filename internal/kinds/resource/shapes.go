package resource

import (
	"encoding/json"
	"strings"

	v1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

// This file has the names and shapes that several kinds of the group share.

// checkList bounds a list and checks its items. Those of a list that is too long are left alone, which
// bounds the work that one object can cause.
func checkList[T any](at check.At, items []T, most int, validate func(at check.At, item T)) {
	if at.MaxItems(len(items), most); len(items) <= most {
		check.Each(at, items, validate)
	}
}

// checkSet bounds a list of strings that must not repeat, and checks each.
func checkSet(at check.At, items []string, most int, validate func(at check.At, item string)) {
	seen := check.Unique[string]{}
	at.MaxItems(len(items), most)
	check.Each(at, items, func(at check.At, item string) {
		validate(at, item)
		seen.Check(at, item)
	})
}

func checkDriver(at check.At, name string) {
	at.Present(name != "")
	at.MaxBytes(len(name), v1.DriverNameMaxLength)
	at.Is(strings.ToLower(name), content.IsDNS1123Subdomain)
}

func checkPool(at check.At, name string) {
	if !at.Present(name != "") {
		return
	}
	at.MaxBytes(len(name), v1.PoolNameMaxLength)
	for segment := range strings.SplitSeq(name, "/") {
		at.Is(segment, content.IsDNS1123Subdomain)
	}
}

// checkDeviceID checks the three fields that together name a device.
func checkDeviceID(at check.At, driver, pool, device string) {
	checkDriver(at.Field("driver"), driver)
	checkPool(at.Field("pool"), pool)
	at.Field("device").Is(device, content.IsDNS1123Label)
}

// checkQualifiedName checks the name of an attribute or a capacity: an identifier, perhaps after a domain.
func checkQualifiedName(at check.At, name string) {
	if domain, id, ok := strings.Cut(name, "/"); ok {
		name = id
		if at.Present(domain != "") {
			checkDriver(at, domain)
		}
	}
	at.MaxBytes(len(name), v1.DeviceMaxIDLength)
	at.Needs(name, content.IsCIdentifier)
}

func checkConfig(at check.At, config v1.DeviceConfiguration) {
	at, opaque := at.Field("opaque"), config.Opaque
	if !at.Present(opaque != nil) {
		return
	}
	checkDriver(at.Field("driver"), opaque.Driver)
	checkObject(at.Field("parameters"), opaque.Parameters.Raw, v1.OpaqueParametersMaxLength)
}

// checkObject requires a JSON object, whatever is in it.
func checkObject(at check.At, raw []byte, maxBytes int) {
	if at.MaxBytes(len(raw), maxBytes); len(raw) > maxBytes || !at.Present(len(raw) > 0) {
		return
	}
	var object map[string]json.RawMessage
	if err := json.Unmarshal(raw, &object); err != nil {
		at.Invalid(field.OmitValueType{}, "must be a JSON object")
		return
	}
	at.Present(object != nil)
}

// checkBindingConditions checks the conditions that let a pod be bound, and those that tell it never will.
func checkBindingConditions(at check.At, success, failure []string) {
	successAt, failureAt := at.Field("bindingConditions"), at.Field("bindingFailureConditions")
	meansSuccess := map[string]bool{}
	checkSet(successAt, success, v1.BindingConditionsMaxSize, func(at check.At, condition string) {
		at.Is(condition, content.IsLabelKey)
		meansSuccess[condition] = true
	})
	checkSet(failureAt, failure, v1.BindingFailureConditionsMaxSize, func(at check.At, condition string) {
		at.Is(condition, content.IsLabelKey)
		if meansSuccess[condition] {
			at.Invalid(condition, "is also one of the bindingConditions")
		}
	})
	if len(success) == 0 && len(failure) > 0 {
		successAt.Invalid(success, "must be set along with bindingFailureConditions")
	}
	if len(failure) == 0 && len(success) > 0 {
		failureAt.Invalid(failure, "must be set along with bindingConditions")
	}
}
