package inputs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

// Prepare makes a Pod's volumes. It also fetches what its variables need, since the server may be out of reach by the
// time that a container's turn comes.
func (s *Store) Prepare(ctx context.Context, pod *corev1.Pod) error {
	if err := s.Refresh(ctx, pod); err != nil {
		return err
	}
	return s.use(func() error {
		for _, c := range engine.Containers(pod) {
			// What is wrong with a variable concerns only its container, and is told when that starts.
			_, _ = s.environment(ctx, pod, c)
		}
		return nil
	})
}

// Refresh brings the files of a Pod's volumes up to date. A volume that fails keeps those that it has.
func (s *Store) Refresh(ctx context.Context, pod *corev1.Pod) error {
	return s.use(func() (failed error) {
		for i := range pod.Spec.Volumes {
			v := &pod.Spec.Volumes[i]
			if err := s.makeVolume(ctx, pod, v); err != nil && failed == nil {
				failed = &engine.Failure{Reason: "FailedMount", Err: fmt.Errorf("the volume %s: %w", v.Name, err)}
			}
		}
		return failed
	})
}

func (s *Store) volumeDir(name string) string { return filepath.Join(s.dir, "volumes", name) }

func (s *Store) makeVolume(ctx context.Context, pod *corev1.Pod, v *corev1.Volume) error {
	if v.HostPath != nil {
		return checkHostPath(v.HostPath)
	}
	dir, group := s.volumeDir(v.Name), -1
	if security := pod.Spec.SecurityContext; security != nil && security.FSGroup != nil {
		group = int(*security.FSGroup)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if v.EmptyDir != nil {
		if group < 0 {
			return os.Chmod(dir, 0o777)
		}
		return errors.Join(os.Chown(dir, -1, group), os.Chmod(dir, 0o777|fs.ModeSetgid))
	}
	projection, files := projectionOf(v), map[string]file{}
	for _, source := range projection.Sources {
		err := s.project(ctx, pod, v.Name, source, func(path string, data []byte, mode *int32) {
			bits := fs.FileMode(ptr.Deref(mode, ptr.Deref(projection.DefaultMode, 0o644))).Perm()
			if group >= 0 {
				bits |= 0o440
			}
			files[filepath.Clean(path)] = file{data, bits}
		})
		if err != nil {
			return err
		}
	}
	return publish(dir, files, ptr.Deref(s.node.Owner, Owner{UID: -1, GID: group}))
}

// projectionOf returns a volume of files in the most general of their forms, or nil for any other volume.
func projectionOf(v *corev1.Volume) *corev1.ProjectedVolumeSource {
	only := func(source corev1.VolumeProjection, mode *int32) *corev1.ProjectedVolumeSource {
		return &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{source}, DefaultMode: mode}
	}
	switch {
	case v.ConfigMap != nil:
		from := v.ConfigMap
		return only(corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: from.LocalObjectReference, Items: from.Items, Optional: from.Optional,
		}}, from.DefaultMode)
	case v.Secret != nil:
		from := v.Secret
		return only(corev1.VolumeProjection{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: from.SecretName}, Items: from.Items, Optional: from.Optional,
		}}, from.DefaultMode)
	case v.DownwardAPI != nil:
		return only(corev1.VolumeProjection{DownwardAPI: &corev1.DownwardAPIProjection{Items: v.DownwardAPI.Items}}, v.DownwardAPI.DefaultMode)
	}
	return v.Projected
}

// project adds the files of one source.
func (s *Store) project(ctx context.Context, pod *corev1.Pod, volume string, from corev1.VolumeProjection, add func(string, []byte, *int32)) error {
	keys := func(resource, name string, items []corev1.KeyToPath, optional *bool) error {
		data, err := s.data(ctx, pod, resource, name, optional)
		for key, value := range data {
			if len(items) == 0 {
				add(key, value, nil)
			}
		}
		for _, item := range items {
			if value, found := data[item.Key]; found {
				add(item.Path, value, item.Mode)
			} else if err == nil && !isSet(optional) {
				err = noSuchKey(resource, name, item.Key)
			}
		}
		return err
	}
	switch {
	case from.ConfigMap != nil:
		return keys(ConfigMaps, from.ConfigMap.Name, from.ConfigMap.Items, from.ConfigMap.Optional)
	case from.Secret != nil:
		return keys(Secrets, from.Secret.Name, from.Secret.Items, from.Secret.Optional)
	case from.ServiceAccountToken != nil:
		token, err := s.token(ctx, pod, volume+"/"+from.ServiceAccountToken.Path, from.ServiceAccountToken)
		add(from.ServiceAccountToken.Path, token, nil)
		return err
	case from.DownwardAPI != nil:
		for _, item := range from.DownwardAPI.Items {
			text, err := s.downward(pod, item)
			if err != nil {
				return err
			}
			add(item.Path, []byte(text), item.Mode)
		}
	}
	return nil
}

func (s *Store) downward(pod *corev1.Pod, item corev1.DownwardAPIVolumeFile) (string, error) {
	if item.FieldRef != nil {
		return field(pod, item.FieldRef.FieldPath)
	}
	return s.amount(pod, &pod.Spec.Containers[0], item.ResourceFieldRef)
}

func checkHostPath(v *corev1.HostPathVolumeSource) error {
	wanted := ptr.Deref(v.Type, corev1.HostPathUnset)
	info, err := os.Stat(v.Path)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case wanted == corev1.HostPathUnset:
		return nil
	case missing && wanted == corev1.HostPathDirectoryOrCreate:
		return os.MkdirAll(v.Path, 0o755)
	case missing && wanted == corev1.HostPathFileOrCreate:
		file, err := os.OpenFile(v.Path, os.O_CREATE|os.O_EXCL, 0o644)
		if err != nil {
			return err
		}
		return file.Close()
	case err != nil:
		return err
	}
	modes := map[corev1.HostPathType]fs.FileMode{
		corev1.HostPathDirectory: fs.ModeDir, corev1.HostPathDirectoryOrCreate: fs.ModeDir, corev1.HostPathSocket: fs.ModeSocket,
		corev1.HostPathBlockDev: fs.ModeDevice, corev1.HostPathCharDev: fs.ModeDevice | fs.ModeCharDevice,
	}
	if info.Mode().Type() != modes[wanted] {
		return fmt.Errorf("%s on the node is not of the type %s", v.Path, wanted)
	}
	return nil
}
