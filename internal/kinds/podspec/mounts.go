package podspec

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

// uses is the volumes that a container takes in one way, as files or as devices, and where it puts them.
type uses struct{ names, paths map[string]bool }

func (s *subject) checkMounts(container check.At, c *corev1.Container) {
	devices := uses{map[string]bool{}, map[string]bool{}}
	for _, device := range c.VolumeDevices {
		devices.names[device.Name], devices.paths[device.DevicePath] = true, true
	}
	mounts := uses{map[string]bool{}, map[string]bool{}}
	list := container.Field("volumeMounts")
	for i := range c.VolumeMounts {
		mount := &c.VolumeMounts[i]
		name, path := list.Index(i).Field("name"), list.Index(i).Field("mountPath")
		s.checkVolumeName(name, mount.Name)
		if devices.names[mount.Name] {
			name.Invalid(mount.Name, "is also in volumeDevices")
		}
		path.Present(mount.MountPath != "")
		if mounts.paths[mount.MountPath] || devices.paths[mount.MountPath] {
			path.Invalid(mount.MountPath, "is taken by another mount or a device")
		}
		if mount.SubPath != "" && mount.SubPathExpr != "" {
			list.Index(i).Field("subPathExpr").Invalid(mount.SubPathExpr, "cannot be set together with subPath")
		}
		checkMountOptions(list, mount, c.SecurityContext)
		mounts.names[mount.Name], mounts.paths[mount.MountPath] = true, true
	}
	if len(c.VolumeDevices) > 0 {
		s.checkDevices(container.Field("volumeDevices"), c.VolumeDevices, mounts)
	}
}

func (s *subject) checkVolumeName(at check.At, name string) {
	at.Present(name != "")
	if s.volumes[name] == nil {
		at.NotFound(name)
	}
}

// checkMountOptions reports below the list of mounts, without an index, as clients have always seen it.
func checkMountOptions(at check.At, mount *corev1.VolumeMount, security *corev1.SecurityContext) {
	if mount.SubPath != "" {
		at.Field("subPath").Is(mount.SubPath, isInnerPath)
	}
	if mount.SubPathExpr != "" {
		at.Field("subPathExpr").Is(mount.SubPathExpr, isInnerPath)
	}
	enumIfSet(at, "mountPropagation", mount.MountPropagation,
		corev1.MountPropagationBidirectional, corev1.MountPropagationHostToContainer, corev1.MountPropagationNone)
	propagation := ptr.Deref(mount.MountPropagation, corev1.MountPropagationNone)
	if propagation == corev1.MountPropagationBidirectional && (security == nil || !ptr.Deref(security.Privileged, false)) {
		at.Field("mountPropagation").Forbidden("only a privileged container may propagate mounts to the host")
	}
	enumIfSet(at, "recursiveReadOnly", mount.RecursiveReadOnly,
		corev1.RecursiveReadOnlyDisabled, corev1.RecursiveReadOnlyEnabled, corev1.RecursiveReadOnlyIfPossible)
	mode := ptr.Deref(mount.RecursiveReadOnly, corev1.RecursiveReadOnlyDisabled)
	recursive := mode == corev1.RecursiveReadOnlyEnabled || mode == corev1.RecursiveReadOnlyIfPossible
	if recursive && (!mount.ReadOnly || propagation != corev1.MountPropagationNone) {
		at.Field("recursiveReadOnly").Forbidden("needs a mount that is readOnly and has no mountPropagation")
	}
}

func (s *subject) checkDevices(list check.At, devices []corev1.VolumeDevice, mounts uses) {
	seen := uses{map[string]bool{}, map[string]bool{}}
	for i, device := range devices {
		name, path := list.Index(i).Field("name"), list.Index(i).Field("devicePath")
		s.checkVolumeName(name, device.Name)
		if seen.names[device.Name] || mounts.names[device.Name] {
			name.Invalid(device.Name, "is already used as a device or a mount")
		}
		if source := s.volumes[device.Name]; source != nil && source.PersistentVolumeClaim == nil && source.Ephemeral == nil {
			name.Invalid(device.Name, "only a persistentVolumeClaim or ephemeral volume can be a block device")
		}
		path.Needs(device.DevicePath, hasNoBacksteps)
		if seen.paths[device.DevicePath] || mounts.paths[device.DevicePath] {
			path.Invalid(device.DevicePath, "is taken by another device or a mount")
		}
		seen.names[device.Name], seen.paths[device.DevicePath] = true, true
	}
}
