package batch

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

const (
	maxRules          = 20
	maxPatterns       = 20
	maxExitCodes      = 255
	maxIndexListBytes = 64 << 10
)

func checkFailurePolicy(rules check.At, spec *batchv1.JobSpec) {
	rules.MaxItems(len(spec.PodFailurePolicy.Rules), maxRules)
	containers := map[string]bool{}
	for _, c := range slices.Concat(spec.Template.Spec.InitContainers, spec.Template.Spec.Containers) {
		containers[c.Name] = true
	}
	for i, rule := range spec.PodFailurePolicy.Rules {
		at := rules.Index(i)
		check.NeedsEnum(at.Field("action"), rule.Action, batchv1.PodFailurePolicyActionCount,
			batchv1.PodFailurePolicyActionFailIndex, batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionIgnore)
		if rule.Action == batchv1.PodFailurePolicyActionFailIndex && spec.BackoffLimitPerIndex == nil {
			at.Field("action").Invalid(rule.Action, "needs backoffLimitPerIndex")
		}
		if (rule.OnExitCodes != nil) == (len(rule.OnPodConditions) > 0) {
			at.Invalid(rule, "needs exactly one of onExitCodes and onPodConditions")
		}
		if rule.OnExitCodes != nil {
			checkExitCodes(at.Field("onExitCodes"), rule.OnExitCodes, containers)
		}
		at.Field("onPodConditions").MaxItems(len(rule.OnPodConditions), maxPatterns)
		for j, pattern := range rule.OnPodConditions {
			at := at.Field("onPodConditions").Index(j)
			at.Field("type").Is(string(pattern.Type), content.IsLabelKey)
			check.Enum(at.Field("status"), pattern.Status, corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
		}
	}
}

func checkExitCodes(at check.At, codes *batchv1.PodFailurePolicyOnExitCodesRequirement, containers map[string]bool) {
	check.NeedsEnum(at.Field("operator"), codes.Operator,
		batchv1.PodFailurePolicyOnExitCodesOpIn, batchv1.PodFailurePolicyOnExitCodesOpNotIn)
	if name := codes.ContainerName; name != nil && !containers[*name] {
		at.Field("containerName").Invalid(*name, "the template has no such container")
	}
	at = at.Field("values")
	at.MaxItems(len(codes.Values), maxExitCodes)
	if len(codes.Values) == 0 || !slices.IsSorted(codes.Values) {
		at.Invalid(codes.Values, "must list at least one exit code, in ascending order")
	}
	seen := check.Unique[int32]{}
	for i, code := range codes.Values {
		seen.Check(at.Index(i), code)
		if code == 0 && codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn {
			at.Index(i).Invalid(code, "0 is success, so it cannot match a failure")
		}
	}
}

func checkSuccessPolicy(list check.At, rules []batchv1.SuccessPolicyRule, completions int32) {
	list.Present(len(rules) > 0)
	list.MaxItems(len(rules), maxRules)
	for i, rule := range rules {
		at := list.Index(i)
		if rule.SucceededIndexes == nil && rule.SucceededCount == nil {
			at.Required("a rule needs succeededIndexes, succeededCount or both")
		}
		most := completions
		if text := rule.SucceededIndexes; text != nil {
			at.Field("succeededIndexes").MaxBytes(len(*text), maxIndexListBytes)
			most = checkIndexes(at.Field("succeededIndexes"), *text, completions).count()
		}
		if count := rule.SucceededCount; count != nil && (*count < 0 || *count > most) {
			at.Field("succeededCount").Invalid(*count,
				fmt.Sprintf("must be between 0 and the number of indexes, which is %d", most))
		}
	}
}
