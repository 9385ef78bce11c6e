package resource

import (
	"cmp"
	"time"

	v1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

type taintRule = v1.DeviceTaintRule

func taintRules() *kind.Kind {
	return define(kind.Names{Kind: "DeviceTaintRule", Plural: "devicetaintrules"}, kind.Rules[*taintRule]{
		Prepare:       prepareTaintRule,
		Validate:      check.With(checkTaintRule),
		NewGeneration: func(r, old *taintRule) bool { return !equality.Semantic.DeepEqual(r.Spec, old.Spec) },
		Parts: []kind.Part[*taintRule]{check.StatusOnly(func(at check.At, r, _ *taintRule) {
			at.Field("conditions").MaxItems(len(r.Status.Conditions), v1.DeviceTaintRuleStatusMaxConditions)
			at.Field("conditions").Conditions(r.Status.Conditions)
		})},
		Columns: []kind.Column[*taintRule]{
			textColumn("Key", "The key of the taint.", func(r *taintRule) string { return r.Spec.Taint.Key }),
			textColumn("Value", "The value of the taint.", func(r *taintRule) string { return r.Spec.Taint.Value }),
			textColumn("Effect", "What the taint does to claims.",
				func(r *taintRule) string { return string(r.Spec.Taint.Effect) }),
			{
				Name: "TimeAdded", Description: "How long the taint has had its effect.",
				Cell: func(r *taintRule, now time.Time) any {
					return kind.Age(ptr.Deref(r.Spec.Taint.TimeAdded, metav1.Time{}).Time, now)
				},
			},
		},
	})
}

// prepareTaintRule restarts the taint's clock when its effect changes, since evictions count from it.
func prepareTaintRule(c *kind.Call, r, old *taintRule) error {
	taint := &r.Spec.Taint
	if old != nil && taint.Effect != old.Spec.Taint.Effect && taint.TimeAdded.Equal(old.Spec.Taint.TimeAdded) {
		taint.TimeAdded = nil
	}
	stamp(taint, c.Now)
	return nil
}

func stamp(taint *v1.DeviceTaint, now time.Time) {
	taint.TimeAdded = cmp.Or(taint.TimeAdded, new(metav1.NewTime(now.Truncate(time.Second))))
}

func checkTaintRule(at check.At, r, _ *taintRule) {
	checkTaint(at.Field("spec", "taint"), r.Spec.Taint)
	at, selector := at.Field("spec", "deviceSelector"), ptr.Deref(r.Spec.DeviceSelector, v1.DeviceTaintSelector{})
	if selector.Driver != nil {
		checkDriver(at.Field("driver"), *selector.Driver)
	}
	if selector.Pool != nil {
		checkPool(at.Field("pool"), *selector.Pool)
	}
	if selector.Device != nil {
		at.Field("device").Is(*selector.Device, content.IsDNS1123Label)
	}
}

func checkTaint(at check.At, taint v1.DeviceTaint) {
	at.Field("key").Is(taint.Key, content.IsLabelKey)
	at.Field("value").Is(taint.Value, content.IsLabelValue)
	if at.Field("effect").Present(taint.Effect != "") {
		checkEffect(at.Field("effect"), taint.Effect)
	}
}

func checkEffect(at check.At, effect v1.DeviceTaintEffect) {
	check.Enum(at, effect, v1.DeviceTaintEffectNoExecute, v1.DeviceTaintEffectNoSchedule, v1.DeviceTaintEffectNone)
}

func defaultTolerations(tolerations []v1.DeviceToleration) {
	for i := range tolerations {
		tolerations[i].Operator = cmp.Or(tolerations[i].Operator, v1.DeviceTolerationOpEqual)
	}
}

func checkToleration(at check.At, t v1.DeviceToleration) {
	at.Field("key").Optional(t.Key, content.IsLabelKey)
	check.Enum(at.Field("operator"), t.Operator, v1.DeviceTolerationOpEqual, v1.DeviceTolerationOpExists)
	at.Field("value").Is(t.Value, content.IsLabelValue)
	if t.Operator == v1.DeviceTolerationOpExists && t.Value != "" {
		at.Field("value").Invalid(t.Value, "the operator Exists takes no value")
	}
	if t.Effect != "" {
		checkEffect(at.Field("effect"), t.Effect)
	}
}
