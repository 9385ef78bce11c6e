package admit

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
)

// containers yields a pod's containers and then its init containers, each with whether it is the latter.
func containers(spec *corev1.PodSpec) iter.Seq2[*corev1.Container, bool] {
	return func(yield func(*corev1.Container, bool) bool) {
		for i := range spec.Containers {
			if !yield(&spec.Containers[i], false) {
				return
			}
		}
		for i := range spec.InitContainers {
			if !yield(&spec.InitContainers[i], true) {
				return
			}
		}
	}
}

// usedSecrets names the secrets in a pod's environment and secret volumes.
func usedSecrets(spec *corev1.PodSpec) []string {
	var names []string
	fromEnvironment := func(variables []corev1.EnvVar, sources []corev1.EnvFromSource) {
		for _, variable := range variables {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				names = append(names, from.SecretKeyRef.Name)
			}
		}
		for _, source := range sources {
			if source.SecretRef != nil {
				names = append(names, source.SecretRef.Name)
			}
		}
	}
	for container := range containers(spec) {
		fromEnvironment(container.Env, container.EnvFrom)
	}
	for _, container := range spec.EphemeralContainers {
		fromEnvironment(container.Env, container.EnvFrom)
	}
	for _, volume := range spec.Volumes {
		if volume.Secret != nil {
			names = append(names, volume.Secret.SecretName)
		}
	}
	return names
}
