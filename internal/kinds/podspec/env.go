package podspec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/spelling"
)

func (s *subject) checkEnv(container check.At, c *corev1.Container) {
	for i, variable := range c.Env {
		at := container.Field("env").Index(i)
		at.Field("name").Needs(variable.Name, validation.IsRelaxedEnvVarName)
		if variable.ValueFrom != nil {
			s.checkValueFrom(at.Field("valueFrom"), variable.ValueFrom, variable.Value)
		}
	}
	for i, from := range c.EnvFrom {
		at := container.Field("envFrom").Index(i)
		at.Field("prefix").Optional(from.Prefix, validation.IsRelaxedEnvVarName)
		if from.ConfigMapRef != nil {
			at.Field("configMapRef", "name").Needs(from.ConfigMapRef.Name, isNamePrefix)
		}
		if from.SecretRef != nil {
			at.Field("secretRef", "name").Needs(from.SecretRef.Name, isNamePrefix)
		}
		if count(from.ConfigMapRef != nil, from.SecretRef != nil) != 1 {
			container.Field("envFrom").Invalid("", "each entry needs exactly one of configMapRef and secretRef")
		}
	}
}

func (s *subject) checkValueFrom(at check.At, from *corev1.EnvVarSource, value string) {
	if from.FieldRef != nil {
		checkFieldRef(at.Field("fieldRef"), from.FieldRef,
			"metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName", "spec.serviceAccountName",
			"status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs")
	}
	if from.ResourceFieldRef != nil {
		checkResourceRef(at.Field("resourceFieldRef"), from.ResourceFieldRef, false)
	}
	if ref := from.ConfigMapKeyRef; ref != nil {
		checkKeyRef(at.Field("configMapKeyRef"), ref.Name, ref.Key)
	}
	if ref := from.SecretKeyRef; ref != nil {
		checkKeyRef(at.Field("secretKeyRef"), ref.Name, ref.Key)
	}
	if from.FileKeyRef != nil {
		s.checkFileRef(at.Field("fileKeyRef"), from.FileKeyRef)
	}
	sources := count(from.FieldRef != nil, from.ResourceFieldRef != nil,
		from.ConfigMapKeyRef != nil, from.SecretKeyRef != nil, from.FileKeyRef != nil)
	switch {
	case sources != 1:
		at.Invalid("", "needs exactly one of fieldRef, resourceFieldRef, configMapKeyRef, secretKeyRef and fileKeyRef")
	case value != "":
		at.Invalid("", "cannot be set together with value")
	}
}

func checkKeyRef(at check.At, name, key string) {
	at.Field("name").Is(name, spelling.Subdomain)
	at.Field("key").Needs(key, validation.IsConfigMapKey)
}

func (s *subject) checkFileRef(at check.At, ref *corev1.FileKeySelector) {
	at.Field("key").Needs(ref.Key, validation.IsRelaxedEnvVarName)
	at.Field("path").Needs(ref.Path, hasNoBacksteps)
	at = at.Field("volumeName")
	at.Needs(ref.VolumeName, spelling.Label)
	switch source := s.volumes[ref.VolumeName]; {
	case source == nil:
		at.NotFound(ref.VolumeName)
	case source.EmptyDir == nil:
		at.Invalid(ref.VolumeName, "must be an emptyDir volume")
	}
}

// checkFieldRef requires a reference to one label, to one annotation, or to one of the allowed fields.
func checkFieldRef(at check.At, ref *corev1.ObjectFieldSelector, allowed ...string) {
	path := at.Field("fieldPath")
	if !path.Present(ref.FieldPath != "") {
		return
	}
	if ref.APIVersion != "v1" {
		path.Invalid(ref.FieldPath, "apiVersion must be v1")
		return
	}
	name, subscript, _ := strings.Cut(ref.FieldPath, "['")
	key, keyed := strings.CutSuffix(subscript, "']")
	switch {
	case keyed && name == "metadata.labels":
		at.Is(key, spelling.LabelKey)
	case keyed && name == "metadata.annotations":
		at.Is(strings.ToLower(key), spelling.LabelKey)
	case ref.FieldPath == "spec.host": // the former name of spec.nodeName
		check.Enum(path, "spec.nodeName", allowed...)
	case isDownwardField(ref.FieldPath):
		check.Enum(path, ref.FieldPath, allowed...)
	default:
		path.Invalid(ref.FieldPath, "is not a field that a Pod can read about itself")
	}
}

func isDownwardField(path string) bool {
	return slices.Contains([]string{
		"metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid",
		"spec.nodeName", "spec.restartPolicy", "spec.schedulerName", "spec.serviceAccountName",
		"status.hostIP", "status.hostIPs", "status.phase", "status.podIP", "status.podIPs",
	}, path)
}

// checkResourceRef validates a reference to a request or limit. A volume belongs to no container, so it
// has to name one.
func checkResourceRef(at check.At, ref *corev1.ResourceFieldSelector, inVolume bool) {
	side, resource, _ := strings.Cut(ref.Resource, ".")
	sided := side == "limits" || side == "requests"
	hugePages := sided && check.HugePages(corev1.ResourceName(resource))
	switch {
	case inVolume && ref.ContainerName == "":
		at.Field("containerName").Required("")
	case !hugePages:
		check.NeedsEnum(at.Field("resource"), ref.Resource,
			"limits.cpu", "limits.ephemeral-storage", "limits.memory",
			"requests.cpu", "requests.ephemeral-storage", "requests.memory")
	}

	var units []string
	switch {
	case !sided || ref.Divisor.IsZero():
		return
	case resource == "cpu":
		units = []string{"1m", "1"}
	case resource == "memory" || resource == "ephemeral-storage" || hugePages:
		units = []string{"1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"}
	default:
		return
	}
	if divisor := ref.Divisor; !slices.Contains(units, divisor.String()) {
		at.Field("divisor").Invalid(divisor.String(), "must be one of "+strings.Join(units, ", "))
	}
}
