package admit

import (
	"iter"
	"slices"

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

// holdsCredentials reports whether a volume projects a secret or a token, or has its driver sign in with a secret.
func holdsCredentials(v corev1.Volume) bool {
	projects := func(p corev1.VolumeProjection) bool { return p.Secret != nil || p.ServiceAccountToken != nil }
	return v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, projects) ||
		v.AzureFile != nil ||
		v.CSI != nil && v.CSI.NodePublishSecretRef != nil ||
		v.CephFS != nil && v.CephFS.SecretRef != nil ||
		v.Cinder != nil && v.Cinder.SecretRef != nil ||
		v.FlexVolume != nil && v.FlexVolume.SecretRef != nil ||
		v.ISCSI != nil && v.ISCSI.SecretRef != nil ||
		v.RBD != nil && v.RBD.SecretRef != nil ||
		v.ScaleIO != nil && v.ScaleIO.SecretRef != nil ||
		v.StorageOS != nil && v.StorageOS.SecretRef != nil
}
