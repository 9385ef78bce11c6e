package authz

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/kind"
)

const (
	accounts       = "serviceaccounts"
	claims         = "persistentvolumeclaims"
	configMaps     = "configmaps"
	resourceClaims = "resourceclaims.resource.k8s.io"
	secrets        = "secrets"
	volumes        = "persistentvolumes"
)

// IsMirror holds for the record of a pod that a node runs from a file of its own.
func IsMirror(pod *corev1.Pod) bool {
	_, marked := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return marked
}

// Reference is an object in a pod's namespace, with its resource named as in kind.Reader. The name is empty
// if the pod needs an object that it cannot name, such as a claim that is still to be made from a template.
type Reference struct{ Resource, Name string }

type references map[Reference]bool

// References returns the set of objects that a node needs in order to run a pod.
func References(pod *corev1.Pod) map[Reference]bool {
	used, spec := references{}, &pod.Spec
	if spec.ServiceAccountName != "" {
		used.add(accounts, spec.ServiceAccountName)
	}
	for _, secret := range spec.ImagePullSecrets {
		used.add(secrets, secret.Name)
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		used.addEnvironment(container.Env, container.EnvFrom)
	}
	for _, container := range spec.EphemeralContainers {
		used.addEnvironment(container.Env, container.EnvFrom)
	}
	for i := range spec.Volumes {
		used.addVolume(pod, &spec.Volumes[i])
	}
	for _, claim := range spec.ResourceClaims {
		name := claim.ResourceClaimName
		for _, made := range pod.Status.ResourceClaimStatuses {
			if name == nil && made.Name == claim.Name {
				name = made.ResourceClaimName
			}
		}
		used.add(resourceClaims, ptr.Deref(name, ""))
	}
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		used.add(resourceClaims, extended.ResourceClaimName)
	}
	return used
}

func (used references) add(resource, name string) { used[Reference{resource, name}] = true }

func (used references) addEnvironment(variables []corev1.EnvVar, sources []corev1.EnvFromSource) {
	for _, variable := range variables {
		switch from := variable.ValueFrom; {
		case from == nil:
		case from.SecretKeyRef != nil:
			used.add(secrets, from.SecretKeyRef.Name)
		case from.ConfigMapKeyRef != nil:
			used.add(configMaps, from.ConfigMapKeyRef.Name)
		}
	}
	for _, source := range sources {
		switch {
		case source.SecretRef != nil:
			used.add(secrets, source.SecretRef.Name)
		case source.ConfigMapRef != nil:
			used.add(configMaps, source.ConfigMapRef.Name)
		}
	}
}

func (used references) addVolume(pod *corev1.Pod, v *corev1.Volume) {
	switch {
	case v.Secret != nil:
		used.add(secrets, v.Secret.SecretName)
	case v.AzureFile != nil:
		used.add(secrets, v.AzureFile.SecretName)
	case v.ConfigMap != nil:
		used.add(configMaps, v.ConfigMap.Name)
	case v.PersistentVolumeClaim != nil:
		used.add(claims, v.PersistentVolumeClaim.ClaimName)
	case v.Ephemeral != nil:
		used.add(claims, pod.Name+"-"+v.Name)
	case v.Projected != nil:
		for _, source := range v.Projected.Sources {
			switch {
			case source.Secret != nil:
				used.add(secrets, source.Secret.Name)
			case source.ConfigMap != nil:
				used.add(configMaps, source.ConfigMap.Name)
			case source.ServiceAccountToken != nil, source.PodCertificate != nil:
				used.add(accounts, pod.Spec.ServiceAccountName)
			}
		}
	default:
		if secret := driverSecret(v); secret != nil {
			used.add(secrets, secret.Name)
		}
	}
}

// driverSecret returns the secret that the driver of a pod's own volume signs in with, if there is one.
func driverSecret(v *corev1.Volume) *corev1.LocalObjectReference {
	return cmp.Or(
		orZero(v.CSI).NodePublishSecretRef, orZero(v.CephFS).SecretRef, orZero(v.Cinder).SecretRef,
		orZero(v.FlexVolume).SecretRef, orZero(v.ISCSI).SecretRef, orZero(v.RBD).SecretRef,
		orZero(v.ScaleIO).SecretRef, orZero(v.StorageOS).SecretRef,
	)
}

// Volumes returns the persistent volumes that are bound to a pod's claims.
func Volumes(cluster kind.Reader, pod *corev1.Pod) []*corev1.PersistentVolume {
	var found []*corev1.PersistentVolume
	for used := range References(pod) {
		if used.Resource != claims {
			continue
		}
		if volume := volumeOf(cluster, pod.Namespace, used.Name); volume != nil {
			found = append(found, volume)
		}
	}
	return found
}

// volumeOf returns the volume of a claim, or nil. Each must name the other: anyone may write a claim that names a volume.
func volumeOf(cluster kind.Reader, namespace, name string) *corev1.PersistentVolume {
	claim, err := kind.Get[*corev1.PersistentVolumeClaim](cluster, claims, namespace, name)
	if err != nil {
		return nil
	}
	volume, err := kind.Get[*corev1.PersistentVolume](cluster, volumes, "", claim.Spec.VolumeName)
	if err != nil {
		return nil
	}
	back := orZero(volume.Spec.ClaimRef)
	if back.Namespace != namespace || back.Name != name || back.UID != "" && back.UID != claim.UID {
		return nil
	}
	return volume
}

// mountSecrets returns the secrets that a node, and not a controller, needs for a bound volume.
func mountSecrets(volume *corev1.PersistentVolume) []corev1.SecretReference {
	spec := &volume.Spec
	csi, azure, storageOS := orZero(spec.CSI), orZero(spec.AzureFile), orZero(orZero(spec.StorageOS).SecretRef)
	var found []corev1.SecretReference
	for _, secret := range []*corev1.SecretReference{
		csi.NodeStageSecretRef, csi.NodePublishSecretRef, csi.NodeExpandSecretRef,
		orZero(spec.CephFS).SecretRef, orZero(spec.Cinder).SecretRef, orZero(spec.FlexVolume).SecretRef,
		orZero(spec.ISCSI).SecretRef, orZero(spec.RBD).SecretRef, orZero(spec.ScaleIO).SecretRef,
		{Namespace: orZero(azure.SecretNamespace), Name: azure.SecretName},
		{Namespace: storageOS.Namespace, Name: storageOS.Name},
	} {
		if secret != nil && secret.Name != "" {
			namespace := cmp.Or(secret.Namespace, spec.ClaimRef.Namespace)
			found = append(found, corev1.SecretReference{Namespace: namespace, Name: secret.Name})
		}
	}
	return found
}

func orZero[T any](p *T) T {
	var zero T
	return ptr.Deref(p, zero)
}
