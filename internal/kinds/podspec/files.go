package podspec

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/spelling"
)

// The lifetimes that may be asked of a projected credential.
const (
	minTokenSeconds       = 600
	maxTokenSeconds       = 1 << 32
	minCertificateSeconds = 3600
	maxCertificateSeconds = 91 * 24 * 3600
)

func checkKeyFiles(source check.At, items []corev1.KeyToPath) {
	for i, item := range items {
		at := source.Field("items").Index(i)
		at.Field("key").Present(item.Key != "")
		at.Field("path").Needs(item.Path, isVolumeFile)
		checkFileMode(at, "mode", item.Mode)
	}
}

// checkDownwardFiles reports at the source, without the file's index, as clients have always seen it.
func checkDownwardFiles(at check.At, files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		at.Field("path").Needs(file.Path, isVolumeFile)
		checkFileMode(at, "mode", file.Mode)
		switch {
		case file.FieldRef != nil:
			checkFieldRef(at.Field("fieldRef"), file.FieldRef,
				"metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid")
			if file.ResourceFieldRef != nil {
				at.Invalid(file.Path, "a file cannot have both fieldRef and resourceFieldRef")
			}
		case file.ResourceFieldRef != nil:
			checkResourceRef(at.Field("resourceFieldRef"), file.ResourceFieldRef, true)
		default:
			at.Required("each file needs a fieldRef or a resourceFieldRef")
		}
	}
}

func checkProjected(at check.At, projected *corev1.ProjectedVolumeSource) {
	checkFileMode(at, "defaultMode", projected.DefaultMode)
	for i, source := range projected.Sources {
		in := at.Field("sources").Index(i)
		if source.Secret != nil {
			in.Field("secret", "name").Present(source.Secret.Name != "")
			checkKeyFiles(in.Field("secret"), source.Secret.Items)
		}
		if source.ConfigMap != nil {
			in.Field("configMap", "name").Present(source.ConfigMap.Name != "")
			checkKeyFiles(in.Field("configMap"), source.ConfigMap.Items)
		}
		if source.DownwardAPI != nil {
			checkDownwardFiles(in.Field("downwardAPI"), source.DownwardAPI.Items)
		}
		if token := source.ServiceAccountToken; token != nil {
			at.Field("path").Needs(token.Path, isVolumeFile)
			if token.ExpirationSeconds != nil {
				check.Between(in.Field("serviceAccountToken", "expirationSeconds"),
					*token.ExpirationSeconds, minTokenSeconds, maxTokenSeconds)
			}
		}
		if source.ClusterTrustBundle != nil {
			checkTrustBundle(in.Field("clusterTrustBundle"), source.ClusterTrustBundle)
		}
		if source.PodCertificate != nil {
			checkCertificate(in.Field("podCertificate"), source.PodCertificate)
		}
		if count(source.Secret != nil, source.ConfigMap != nil, source.DownwardAPI != nil, source.ServiceAccountToken != nil,
			source.ClusterTrustBundle != nil, source.PodCertificate != nil) > 1 {
			in.Forbidden("an entry may have only one source")
		}
	}
	checkDistinctPaths(at, projected)
}

func checkDistinctPaths(at check.At, projected *corev1.ProjectedVolumeSource) {
	taken := map[string]bool{}
	for _, source := range projected.Sources {
		source.ServiceAccountToken = nil // A token that covers another file is only warned of.
		for _, path := range projectedPaths(nil, &source) {
			if taken[path] && path != "" {
				at.Invalid(path, "two files have this path")
			}
			taken[path] = true
		}
	}
}

func checkTrustBundle(at check.At, bundle *corev1.ClusterTrustBundleProjection) {
	at.Field("path").Needs(bundle.Path, isVolumeFile)
	switch {
	case bundle.Name != nil && bundle.SignerName != nil:
		at.Invalid(bundle, "only one of name and signerName may be set")
	case bundle.Name != nil:
		// A bundle that belongs to a signer has the signer's name, with colons, before its own.
		at.Field("name").Present(*bundle.Name != "")
		at.Field("name").Is((*bundle.Name)[strings.LastIndexByte(*bundle.Name, ':')+1:], spelling.Subdomain)
		if bundle.LabelSelector != nil {
			at.Field("labelSelector").Invalid(bundle.LabelSelector, "cannot be set together with name")
		}
	case bundle.SignerName != nil:
		at.Field("signerName").SignerName(*bundle.SignerName)
		at.Field("labelSelector").Selector(bundle.LabelSelector)
	default:
		at.Required("needs a name or a signerName")
	}
}

func checkCertificate(at check.At, c *corev1.PodCertificateProjection) {
	at.Field("signerName").SignerName(c.SignerName)
	check.Enum(at.Field("keyType"), c.KeyType, "RSA3072", "RSA4096", "ECDSAP256", "ECDSAP384", "ECDSAP521", "ED25519")
	if c.MaxExpirationSeconds != nil {
		check.Between(at.Field("maxExpirationSeconds"), *c.MaxExpirationSeconds, minCertificateSeconds, maxCertificateSeconds)
	}
	at.Field("credentialBundlePath").Optional(c.CredentialBundlePath, isVolumeFile)
	at.Field("keyPath").Optional(c.KeyPath, isVolumeFile)
	at.Field("certificateChainPath").Optional(c.CertificateChainPath, isVolumeFile)
	if c.CredentialBundlePath+c.KeyPath+c.CertificateChainPath == "" {
		at.Required("needs at least one of credentialBundlePath, keyPath and certificateChainPath")
	}
	at = at.Field("userAnnotations")
	at.Annotations(c.UserAnnotations)
	for key := range c.UserAnnotations {
		at.Add(validation.IsDomainPrefixedKey(at.Path(), strings.ToLower(key))...)
	}
}

// projectedPaths appends the paths of the files that a source names.
func projectedPaths(paths []string, source *corev1.VolumeProjection) []string {
	if source.Secret != nil {
		paths = keyPaths(paths, source.Secret.Items)
	}
	if source.ConfigMap != nil {
		paths = keyPaths(paths, source.ConfigMap.Items)
	}
	if source.DownwardAPI != nil {
		paths = downwardPaths(paths, source.DownwardAPI.Items)
	}
	if source.ServiceAccountToken != nil {
		paths = append(paths, source.ServiceAccountToken.Path)
	}
	if source.ClusterTrustBundle != nil {
		paths = append(paths, source.ClusterTrustBundle.Path)
	}
	if c := source.PodCertificate; c != nil {
		for _, path := range []string{c.CredentialBundlePath, c.KeyPath, c.CertificateChainPath} {
			if path != "" {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func keyPaths(paths []string, items []corev1.KeyToPath) []string {
	for i := range items {
		paths = append(paths, items[i].Path)
	}
	return paths
}

func downwardPaths(paths []string, files []corev1.DownwardAPIVolumeFile) []string {
	for i := range files {
		paths = append(paths, files[i].Path)
	}
	return paths
}
