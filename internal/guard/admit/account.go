package admit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/kind"
)

const (
	// tokenPath is where client libraries in a pod look for their credentials.
	tokenPath         = "/var/run/secrets/kubernetes.io/serviceaccount"
	tokenVolumePrefix = "kube-api-access-"
	// tokenSeconds is the life of a pod's token. Tools know the automatic volume by this odd number.
	tokenSeconds int64 = 3607
	// listedSecretsOnly, on an account, limits its pods to the secrets that it lists.
	listedSecretsOnly = "kubernetes.io/enforce-mountable-secrets"
)

// serviceAccount gives a pod an account, with its token and its image pull secrets.
func serviceAccount() match.Admission {
	return match.Admission{
		Name: "ServiceAccount", Resources: []string{"pods"},
		Mutate: onCreate(giveAccount),
		Validate: onWrite(func(c *kind.Call, pod, old *corev1.Pod) error {
			if old != nil && c.Subresource == "" {
				return nil
			}
			if authz.IsMirror(pod) {
				return checkMirror(pod)
			}
			return checkListedSecrets(c, pod)
		}, "", "ephemeralcontainers"),
	}
}

func accountOf(c *kind.Call, pod *corev1.Pod) (*corev1.ServiceAccount, error) {
	name := pod.Spec.ServiceAccountName
	account, err := kind.Get[*corev1.ServiceAccount](c, "serviceaccounts", c.Namespace, name)
	if apierrors.IsNotFound(err) {
		// Clients that wait for a new namespace's default account look for these words.
		return nil, fmt.Errorf("error looking up service account %s/%s: serviceaccount %q not found", c.Namespace, name, name)
	}
	return account, err
}

func giveAccount(c *kind.Call, pod *corev1.Pod) error {
	if authz.IsMirror(pod) {
		return nil
	}
	spec := &pod.Spec
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, "default")
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	account, err := accountOf(c, pod)
	if err != nil {
		return err
	}
	if wanted := cmp.Or(spec.AutomountServiceAccountToken, account.AutomountServiceAccountToken); wanted == nil || *wanted {
		mountToken(spec)
	}
	if len(spec.ImagePullSecrets) == 0 {
		spec.ImagePullSecrets = slices.Clone(account.ImagePullSecrets)
	}
	return nil
}

// mountToken gives the token to every container that has nothing of its own in that place. A pod that was
// copied from another keeps the volume that it has.
func mountToken(spec *corev1.PodSpec) {
	var volume string
	for i := range spec.Volumes {
		if name := spec.Volumes[i].Name; volume == "" && strings.HasPrefix(name, tokenVolumePrefix) {
			volume = name
		}
	}
	for container := range containers(spec) {
		if slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenPath }) {
			continue
		}
		if volume == "" {
			volume = tokenVolumePrefix + rand.String(5)
			spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volume, VolumeSource: tokenSource()})
		}
		mount := corev1.VolumeMount{Name: volume, MountPath: tokenPath, ReadOnly: true}
		container.VolumeMounts = append(container.VolumeMounts, mount)
	}
}

func tokenSource() corev1.VolumeSource {
	token := &corev1.ServiceAccountTokenProjection{Path: corev1.ServiceAccountTokenKey, ExpirationSeconds: new(tokenSeconds)}
	authority := &corev1.ConfigMapProjection{
		LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
		Items:                []corev1.KeyToPath{{Key: corev1.ServiceAccountRootCAKey, Path: corev1.ServiceAccountRootCAKey}},
	}
	namespace := &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{{
		Path:     corev1.ServiceAccountNamespaceKey,
		FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"},
	}}}
	return corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode),
		Sources:     []corev1.VolumeProjection{{ServiceAccountToken: token}, {ConfigMap: authority}, {DownwardAPI: namespace}},
	}}
}

// checkMirror keeps a node from gaining credentials by reporting a pod that refers to them.
func checkMirror(pod *corev1.Pod) error {
	for used := range authz.References(pod) {
		if used.Resource == "serviceaccounts" || used.Resource == "secrets" {
			return errors.New("a mirror pod cannot refer to a service account, its token or a secret")
		}
	}
	return nil
}

func checkListedSecrets(c *kind.Call, pod *corev1.Pod) error {
	account, err := accountOf(c, pod)
	if err != nil {
		return err
	}
	if enforced, _ := strconv.ParseBool(cmp.Or(account.Annotations[listedSecretsOnly], "false")); !enforced {
		return nil
	}
	for _, name := range usedSecrets(&pod.Spec) {
		if !slices.ContainsFunc(account.Secrets, func(listed corev1.ObjectReference) bool { return listed.Name == name }) {
			return fmt.Errorf("service account %q allows only its own secrets, and %q is not one of them", account.Name, name)
		}
	}
	for _, secret := range pod.Spec.ImagePullSecrets {
		if !slices.Contains(account.ImagePullSecrets, secret) {
			return fmt.Errorf("service account %q allows only its own imagePullSecrets, and %q is not one of them",
				account.Name, secret.Name)
		}
	}
	return nil
}
