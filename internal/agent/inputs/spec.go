package inputs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

const maxMessageBytes = 4096

// Complete fills in the command, variables, mounts and logins of a spec. The Pod's status must have its addresses.
func (s *Store) Complete(ctx context.Context, pod *corev1.Pod, spec *engine.Spec) error {
	err := s.use(func() error {
		c := spec.Container
		env, err := s.environment(ctx, pod, c)
		if err != nil {
			return err
		}
		var commandErr, argsErr error
		spec.Env = env.list()
		spec.Command, commandErr = env.expandAll(c.Command)
		spec.Args, argsErr = env.expandAll(c.Args)
		for _, ref := range pod.Spec.ImagePullSecrets {
			// Without the Secret the pull may still work, and otherwise says why not.
			if data, _ := s.data(ctx, pod, Secrets, ref.Name, nil); data[corev1.DockerConfigJsonKey] != nil {
				spec.Logins = append(spec.Logins, data[corev1.DockerConfigJsonKey])
			}
		}
		spec.Mounts, err = s.mounts(pod, spec, env)
		return errors.Join(commandErr, argsErr, err)
	})
	if err != nil {
		return &engine.Failure{Reason: "CreateContainerConfigError", Err: err}
	}
	return nil
}

// mounts has each after those that it lies in.
func (s *Store) mounts(pod *corev1.Pod, spec *engine.Spec, env environment) (mounts []engine.Mount, err error) {
	c := spec.Container
	for _, m := range c.VolumeMounts {
		mount, err := s.mount(pod, m, env)
		if err != nil {
			return nil, fmt.Errorf("the mount of %s: %w", m.Name, err)
		}
		mounts = append(mounts, mount)
	}
	add := func(m engine.Mount) {
		if !slices.ContainsFunc(mounts, func(own engine.Mount) bool { return own.Target == m.Target }) {
			mounts = append(mounts, m)
		}
	}
	if c.TerminationMessagePath != "" {
		source := s.messageFile(c.Name, spec.Attempt)
		_ = os.Remove(s.messageFile(c.Name, spec.Attempt-2))
		err = writeShared(source, "", 0o666)
		add(engine.Mount{Source: source, Target: path.Join("/", c.TerminationMessagePath)})
	}
	if pod.Status.PodIP != pod.Status.HostIP || len(pod.Spec.HostAliases) > 0 {
		source := filepath.Join(s.dir, "hosts-"+pod.Status.PodIP)
		err = errors.Join(err, writeShared(source, hosts(pod), 0o644))
		add(engine.Mount{Source: source, Target: "/etc/hosts", ReadOnly: true})
	}
	slices.SortFunc(mounts, func(a, b engine.Mount) int { return cmp.Compare(a.Target, b.Target) })
	return mounts, err
}

func (s *Store) mount(pod *corev1.Pod, m corev1.VolumeMount, env environment) (_ engine.Mount, err error) {
	v := volume(pod, m.Name)
	files := projectionOf(v) != nil
	mount := engine.Mount{Source: s.volumeDir(m.Name), Target: path.Join("/", m.MountPath), ReadOnly: m.ReadOnly || files}
	if v.HostPath != nil {
		mount.Source = v.HostPath.Path
	}
	sub := m.SubPath
	if m.SubPathExpr != "" {
		sub, err = env.expand(m.SubPathExpr)
	}
	if sub == "" || err != nil {
		return mount, err
	}
	// Only the agent makes links in a volume of files, and none of them leads out.
	if !files || !filepath.IsLocal(sub) {
		return mount, fmt.Errorf("the subPath %q is not within a volume of files", sub)
	}
	if mount.Source, err = filepath.EvalSymlinks(filepath.Join(mount.Source, sub)); err != nil {
		return mount, fmt.Errorf("the volume has nothing at the subPath %q", sub)
	}
	return mount, nil
}

// volume returns one of no type if the Pod lacks it.
func volume(pod *corev1.Pod, name string) *corev1.Volume {
	if i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name }); i >= 0 {
		return &pod.Spec.Volumes[i]
	}
	return &corev1.Volume{}
}

// writeShared makes a file to be mounted. One that exists may be in use, and stays as it is.
func writeShared(path, text string, mode os.FileMode) error {
	if _, err := os.Lstat(path); err == nil {
		return nil
	}
	return errors.Join(os.WriteFile(path, []byte(text), mode), os.Chmod(path, mode))
}

func hosts(pod *corev1.Pod) string {
	var text strings.Builder
	text.WriteString("127.0.0.1\tlocalhost\n::1\tlocalhost\n")
	if pod.Status.PodIP == pod.Status.HostIP {
		own, _ := os.ReadFile("/etc/hosts")
		text.Write(append(own, '\n'))
	} else {
		for _, address := range pod.Status.PodIPs {
			fmt.Fprintf(&text, "%s\t%s\n", address.IP, engine.Hostname(pod))
		}
	}
	for _, alias := range pod.Spec.HostAliases {
		fmt.Fprintf(&text, "%s\t%s\n", alias.IP, strings.Join(alias.Hostnames, " "))
	}
	return text.String()
}

func (s *Store) messageFile(container string, attempt int32) string {
	return filepath.Join(s.dir, fmt.Sprintf("message-%s-%d", container, attempt))
}

// Message returns what a run has written to its terminationMessagePath.
func (s *Store) Message(container string, attempt int32) string {
	file, err := os.Open(s.messageFile(container, attempt))
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxMessageBytes))
	return string(text)
}
