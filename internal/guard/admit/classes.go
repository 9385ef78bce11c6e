package admit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/internal/quota"
	"github.com/keelson-io/keelson/kind"
)

// defaultStorageClass puts a claim that states no class into the default one.
func defaultStorageClass() match.Admission {
	classify := func(c *kind.Call, claim *corev1.PersistentVolumeClaim) (err error) {
		if _, stated := quota.StorageClass(claim); !stated {
			claim.Spec.StorageClassName, err = defaultClass(c, storageClasses,
				"storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
		}
		return err
	}
	return match.Admission{Name: "DefaultStorageClass", Resources: []string{volumeClaims}, Mutate: onCreate(classify)}
}

// defaultIngressClass puts an ingress that states no class into the default one.
func defaultIngressClass() match.Admission {
	const group = "." + networkingv1.GroupName
	classify := func(c *kind.Call, ingress *networkingv1.Ingress) (err error) {
		_, annotated := ingress.Annotations["kubernetes.io/ingress.class"]
		if spec := &ingress.Spec; !annotated && spec.IngressClassName == nil {
			spec.IngressClassName, err = defaultClass(c, "ingressclasses"+group, networkingv1.AnnotationIsDefaultIngressClass)
		}
		return err
	}
	return match.Admission{Name: "DefaultIngressClass", Resources: []string{"ingresses" + group}, Mutate: onCreate(classify)}
}

// defaultClass names the class that has one of the annotations set to "true", or returns nil. Of several the
// newest counts, so that the default can be changed without a gap, and then the first by name.
func defaultClass(c *kind.Call, resource string, annotations ...string) (*string, error) {
	classes, err := c.List(resource, "")
	var newest kind.Object
	for _, class := range classes {
		marked := slices.ContainsFunc(annotations, func(key string) bool { return class.GetAnnotations()[key] == "true" })
		if marked && (newest == nil || class.GetCreationTimestamp().After(newest.GetCreationTimestamp().Time)) {
			newest = class
		}
	}
	if newest == nil {
		return nil, err
	}
	return new(newest.GetName()), err
}
