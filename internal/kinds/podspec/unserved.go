package podspec

import corev1 "k8s.io/api/core/v1"

// DropUnserved clears the fields of features that are still switched off by default. The types can hold them, but
// nothing checks them, so they are never stored.
func DropUnserved(spec *corev1.PodSpec) {
	spec.SchedulingGroup, spec.EvictionResponders = nil, nil
	for i := range spec.Volumes {
		dropFromVolume(&spec.Volumes[i].VolumeSource)
	}
	for _, c := range containers(spec) {
		dropFromContainer(c)
	}
}

func dropFromContainer(c *corev1.Container) {
	for i := range c.VolumeMounts {
		c.VolumeMounts[i].BindMountOptions = nil
	}
	for _, probe := range probes(c) {
		if probe.Probe != nil && probe.HTTPGet != nil {
			probe.HTTPGet.Protocol = nil
		}
		if probe.Probe != nil && probe.GRPC != nil {
			probe.GRPC.Mode = nil
		}
	}
	for _, hook := range hooks(c) {
		if hook.LifecycleHandler != nil && hook.HTTPGet != nil {
			hook.HTTPGet.Protocol = nil
		}
	}
	if c.Lifecycle != nil && c.Lifecycle.StopSignal != nil {
		c.Lifecycle.StopSignal = nil
		if *c.Lifecycle == (corev1.Lifecycle{}) {
			c.Lifecycle = nil
		}
	}
}

func dropFromVolume(v *corev1.VolumeSource) {
	if v.EmptyDir != nil {
		v.EmptyDir.Mode = nil
	}
	if v.Secret != nil {
		v.Secret.DefaultUser = nil
		dropKeyOwners(v.Secret.Items)
	}
	if v.ConfigMap != nil {
		v.ConfigMap.DefaultUser = nil
		dropKeyOwners(v.ConfigMap.Items)
	}
	if v.DownwardAPI != nil {
		v.DownwardAPI.DefaultUser = nil
		dropFileOwners(v.DownwardAPI.Items)
	}
	if v.Projected != nil {
		v.Projected.DefaultUser = nil
		for i := range v.Projected.Sources {
			dropFromProjection(&v.Projected.Sources[i])
		}
	}
}

func dropFromProjection(source *corev1.VolumeProjection) {
	if source.ClusterTrustBundle != nil {
		source.ClusterTrustBundle.User = nil
	}
	if source.PodCertificate != nil {
		source.PodCertificate.User = nil
	}
	if source.Secret != nil {
		dropKeyOwners(source.Secret.Items)
	}
	if source.ConfigMap != nil {
		dropKeyOwners(source.ConfigMap.Items)
	}
	if source.DownwardAPI != nil {
		dropFileOwners(source.DownwardAPI.Items)
	}
	if source.ServiceAccountToken != nil {
		source.ServiceAccountToken.User = nil
	}
}

func dropKeyOwners(items []corev1.KeyToPath) {
	for i := range items {
		items[i].User = nil
	}
}

func dropFileOwners(files []corev1.DownwardAPIVolumeFile) {
	for i := range files {
		files[i].User = nil
	}
}
