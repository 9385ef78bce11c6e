package inputs

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

// Gaps returns what the agent cannot provide of a Pod's volumes and variables, whatever the runtime.
func Gaps(pod *corev1.Pod) (gaps engine.Gaps) {
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		named, files := fmt.Sprintf("the volume %s ", v.Name), projectionOf(v)
		gaps.Block(files == nil && v.EmptyDir == nil && v.HostPath == nil, "",
			named+"is none of emptyDir, hostPath, configMap, secret, downwardAPI and projected")
		gaps.Block(files != nil && slices.ContainsFunc(files.Sources, func(s corev1.VolumeProjection) bool {
			return s.ClusterTrustBundle != nil || s.PodCertificate != nil
		}), "", named+"cannot have trust bundles or Pod certificates")
		gaps.Note(v.EmptyDir != nil && v.EmptyDir.Medium != "", "", named+"is on disk")
		gaps.Note(v.EmptyDir != nil && v.EmptyDir.SizeLimit != nil, "", named+"has no size limit")
	}
	gaps.Block(len(pod.Spec.ResourceClaims) > 0, "", "there are no resource claims")
	for _, c := range engine.Containers(pod) {
		gaps.Block(len(c.VolumeDevices) > 0, c.Name, "there are no volume devices")
		gaps.Block(slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool {
			return v.ValueFrom != nil && v.ValueFrom.FileKeyRef != nil
		}), c.Name, "variables cannot come from files")
		for _, m := range c.VolumeMounts {
			// A container could put a link there that leads anywhere on the node.
			gaps.Block(m.SubPath+m.SubPathExpr != "" && projectionOf(volume(pod, m.Name)) == nil, c.Name,
				fmt.Sprintf("the volume %s is writable, so it cannot be mounted with a subPath", m.Name))
			gaps.Block(m.MountPropagation != nil && *m.MountPropagation != corev1.MountPropagationNone, c.Name, "mounts do not propagate")
			gaps.Block(m.RecursiveReadOnly != nil && *m.RecursiveReadOnly == corev1.RecursiveReadOnlyEnabled, c.Name,
				"mounts cannot be read-only recursively")
		}
	}
	return gaps
}
