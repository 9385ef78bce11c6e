package definitions

import (
	"context"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func pathOf(name string) string {
	return "/apis/" + v1.GroupName + "/v1/customresourcedefinitions/" + name
}

// outline is a definition without what makes it large: its schemas, and their copy in an annotation.
type outline struct {
	Metadata struct {
		UID             types.UID    `json:"uid"`
		ResourceVersion string       `json:"resourceVersion"`
		Deletion        *metav1.Time `json:"deletionTimestamp"`
		Finalizers      []string     `json:"finalizers"`
		Annotations     struct {
			Approval string `json:"api-approved.kubernetes.io"`
		} `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Group    string                           `json:"group"`
		Names    v1.CustomResourceDefinitionNames `json:"names"`
		Scope    v1.ResourceScope                 `json:"scope"`
		Versions []struct {
			Name    string `json:"name"`
			Storage bool   `json:"storage"`
		} `json:"versions"`
	} `json:"spec"`
	Status v1.CustomResourceDefinitionStatus `json:"status"`
}

// read returns a definition with only the fields of its outline.
func (r *registrar) read(ctx context.Context, name string) (*v1.CustomResourceDefinition, error) {
	var o outline
	if err := r.Get(ctx, pathOf(name), &o); err != nil {
		return nil, err
	}
	def := &v1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: o.Metadata.UID, ResourceVersion: o.Metadata.ResourceVersion, Finalizers: o.Metadata.Finalizers,
			DeletionTimestamp: o.Metadata.Deletion,
			Annotations:       map[string]string{v1.KubeAPIApprovedAnnotation: o.Metadata.Annotations.Approval},
		},
		Spec:   v1.CustomResourceDefinitionSpec{Group: o.Spec.Group, Names: o.Spec.Names, Scope: o.Spec.Scope},
		Status: o.Status,
	}
	for _, version := range o.Spec.Versions {
		def.Spec.Versions = append(def.Spec.Versions, v1.CustomResourceDefinitionVersion{Name: version.Name, Storage: version.Storage})
	}
	return def, nil
}
