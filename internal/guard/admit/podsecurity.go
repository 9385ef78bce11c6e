package admit

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/kind"
)

const (
	// surveyedPods is how many of a namespace's pods are tried against a new level.
	surveyedPods = 3000
	auditPrefix  = "pod-security.kubernetes.io/"
)

// podSecurity holds pods to the Pod Security Standards that their namespace's labels name, and warns of
// workloads whose pods would fail.
func podSecurity() match.Admission {
	s := standards{evaluator: sync.OnceValues(func() (policy.Evaluator, error) {
		return policy.NewEvaluator(policy.DefaultChecks(), nil)
	})}
	return match.Admission{
		Name: "PodSecurity",
		Resources: []string{
			"namespaces", "pods", "podtemplates", "replicationcontrollers", "daemonsets.apps", "deployments.apps",
			"replicasets.apps", "statefulsets.apps", "jobs.batch", "cronjobs.batch",
		},
		Validate: each(
			onWrite(s.checkPod, "", "ephemeralcontainers"),
			onWrite(s.checkNamespace, ""),
			onWrite(s.checkWorkload, ""),
		),
	}
}

type standards struct {
	evaluator func() (policy.Evaluator, error)
}

// policyOf reads a namespace's labels. A level that cannot be read is enforced as the strictest.
func policyOf(namespace kind.Object) (api.Policy, field.ErrorList) {
	open := api.LevelVersion{Level: api.LevelPrivileged, Version: api.LatestVersion()}
	return api.PolicyToEvaluate(namespace.GetLabels(), api.Policy{Enforce: open, Audit: open, Warn: open})
}

func policyFor(c *kind.Call) (api.Policy, error) {
	namespace, err := c.Get("namespaces", "", c.Namespace)
	if err != nil {
		return api.Policy{}, err
	}
	levels, _ := policyOf(namespace)
	return levels, nil
}

func (s standards) evaluate(level api.LevelVersion, meta *metav1.ObjectMeta, spec *corev1.PodSpec) (
	policy.AggregateCheckResult, error,
) {
	if level.Level == api.LevelPrivileged {
		return policy.AggregateCheckResult{Allowed: true}, nil
	}
	evaluator, err := s.evaluator()
	if err != nil {
		return policy.AggregateCheckResult{}, apierrors.NewInternalError(err)
	}
	return policy.AggregateCheckResults(evaluator.EvaluatePod(level, meta, spec)), nil
}

func (s standards) checkPod(c *kind.Call, pod, old *corev1.Pod) error {
	// A pod from before the policy can still be labelled or let go; it cannot run anything new.
	if old != nil && slices.Equal(images(&pod.Spec), images(&old.Spec)) {
		return nil
	}
	levels, err := policyFor(c)
	if err != nil {
		return err
	}
	if levels.Enforce.Level != api.LevelPrivileged {
		c.Annotate(auditPrefix+api.EnforcedPolicyAnnotationKey, levels.Enforce.String())
	}
	if err := s.audit(c, levels.Audit, &pod.ObjectMeta, &pod.Spec); err != nil {
		return err
	}
	result, err := s.evaluate(levels.Enforce, &pod.ObjectMeta, &pod.Spec)
	if err != nil {
		return err
	}
	if !result.Allowed {
		return fmt.Errorf("violates PodSecurity %q: %s", levels.Enforce.String(), result.ForbiddenDetail())
	}
	if levels.Warn == levels.Enforce {
		return nil
	}
	return s.warn(c, levels.Warn, &pod.ObjectMeta, &pod.Spec)
}

func images(spec *corev1.PodSpec) []string {
	var all []string
	for container := range containers(spec) {
		all = append(all, container.Image)
	}
	for _, container := range spec.EphemeralContainers {
		all = append(all, container.Image)
	}
	return all
}

// objection says how a pod falls short of a level that is not enforced, or is empty.
func (s standards) objection(level api.LevelVersion, meta *metav1.ObjectMeta, spec *corev1.PodSpec) (string, error) {
	result, err := s.evaluate(level, meta, spec)
	if err != nil || result.Allowed {
		return "", err
	}
	return fmt.Sprintf("would violate PodSecurity %q: %s", level.String(), result.ForbiddenDetail()), nil
}

func (s standards) warn(c *kind.Call, level api.LevelVersion, meta *metav1.ObjectMeta, spec *corev1.PodSpec) error {
	text, err := s.objection(level, meta, spec)
	if text != "" {
		c.Warn(text)
	}
	return err
}

func (s standards) audit(c *kind.Call, level api.LevelVersion, meta *metav1.ObjectMeta, spec *corev1.PodSpec) error {
	text, err := s.objection(level, meta, spec)
	if text != "" {
		c.Annotate(auditPrefix+api.AuditViolationsAnnotationKey, text)
	}
	return err
}

// checkWorkload never refuses: later admission may still mend the pods.
func (s standards) checkWorkload(c *kind.Call, obj, _ kind.Object) error {
	template := templateOf(obj)
	if template == nil {
		return nil
	}
	levels, err := policyFor(c)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := s.audit(c, levels.Audit, &template.ObjectMeta, &template.Spec); err != nil {
		return err
	}
	return s.warn(c, levels.Warn, &template.ObjectMeta, &template.Spec)
}

func templateOf(obj kind.Object) *corev1.PodTemplateSpec {
	switch obj := obj.(type) {
	case *corev1.PodTemplate:
		return &obj.Template
	case *corev1.ReplicationController:
		return obj.Spec.Template
	case *appsv1.DaemonSet:
		return &obj.Spec.Template
	case *appsv1.Deployment:
		return &obj.Spec.Template
	case *appsv1.ReplicaSet:
		return &obj.Spec.Template
	case *appsv1.StatefulSet:
		return &obj.Spec.Template
	case *batchv1.Job:
		return &obj.Spec.Template
	case *batchv1.CronJob:
		return &obj.Spec.JobTemplate.Spec.Template
	}
	return nil
}

// checkNamespace refuses labels that cannot be read, and warns of the pods that a stricter level finds wanting.
func (s standards) checkNamespace(c *kind.Call, namespace, old *corev1.Namespace) error {
	levels, errs := policyOf(namespace)
	var before api.Policy
	var oldErrs field.ErrorList
	if old != nil {
		before, oldErrs = policyOf(old)
	}
	if len(errs) > 0 && !reflect.DeepEqual(errs, oldErrs) {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Namespace"}, namespace.Name, errs)
	}
	level := levels.Enforce
	noStricter := level.Version == before.Enforce.Version && api.CompareLevels(level.Level, before.Enforce.Level) <= 0
	if old == nil || level.Level == api.LevelPrivileged || noStricter {
		return nil
	}
	return s.survey(c, namespace.Name, level)
}

// survey warns once for each set of faults among a namespace's pods.
func (s standards) survey(c *kind.Call, namespace string, level api.LevelVersion) error {
	pods, err := kind.List[*corev1.Pod](c, "pods", namespace)
	if err != nil {
		return err
	}
	if len(pods) > surveyedPods {
		c.Warn(fmt.Sprintf("only %d of the %d pods were tried against the new PodSecurity level", surveyedPods, len(pods)))
		pods = pods[:surveyedPods]
	}
	failing := map[string][]string{}
	for _, pod := range pods {
		result, err := s.evaluate(level, &pod.ObjectMeta, &pod.Spec)
		if err != nil {
			return err
		}
		if !result.Allowed {
			failing[result.ForbiddenReason()] = append(failing[result.ForbiddenReason()], pod.Name)
		}
	}
	if len(failing) > 0 {
		c.Warn(fmt.Sprintf("namespace %q has pods that violate PodSecurity %q; they keep running", namespace, level.String()))
	}
	for _, faults := range slices.Sorted(maps.Keys(failing)) {
		names := failing[faults]
		title := names[0]
		if len(names) > 1 {
			title += fmt.Sprintf(" and %d more", len(names)-1)
		}
		c.Warn(title + ": " + faults)
	}
	return nil
}
