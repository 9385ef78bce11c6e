package manifests

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/agent/inputs"
	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/internal/manifest"
)

// digestAnnotation tells whether a Pod that runs is still the one of its manifest.
const digestAnnotation = "keelson.dev/manifest-digest"

type key struct{ resource, namespace, name string }

// content is what a folder says. It never changes.
type content struct {
	pods []*corev1.Pod
	// data has an entry for every object, which for a Pod is nil.
	data map[key]map[string][]byte
}

func read(dir, node string) (*content, error) {
	c := &content{data: map[key]map[string][]byte{}}
	return c, manifest.Read([]string{dir}, nil, func(obj manifest.Object) error {
		switch obj.APIVersion + " " + obj.Kind {
		case "v1 Pod":
			return c.addPod(obj, node)
		case "v1 ConfigMap":
			var m corev1.ConfigMap
			return c.add(obj, inputs.ConfigMaps, &m, &m.ObjectMeta, func() map[string][]byte { return inputs.Entries(m.BinaryData, m.Data) })
		case "v1 Secret":
			var s corev1.Secret
			return c.add(obj, inputs.Secrets, &s, &s.ObjectMeta, func() map[string][]byte { return inputs.Entries(s.Data, s.StringData) })
		}
		return fmt.Errorf("a node without a server takes only Pods, ConfigMaps and Secrets of v1, not %.80q of %.80q", obj.Kind, obj.APIVersion)
	})
}

// add decodes an object strictly, and keeps its entries.
func (c *content) add(obj manifest.Object, resource string, into runtime.Object, meta *metav1.ObjectMeta, entries func() map[string][]byte) error {
	in, err := codec.Read(obj.JSON, codec.JSON)
	if err != nil {
		return err
	}
	flaws, err := in.Decode(into)
	if err := errors.Join(append(flaws, err)...); err != nil {
		return err
	}
	*meta = metav1.ObjectMeta{
		Name: meta.Name, Namespace: cmp.Or(meta.Namespace, metav1.NamespaceDefault), Labels: meta.Labels, Annotations: meta.Annotations,
	}
	if findings := validation.ValidateObjectMeta(meta, true, validation.NameIsDNSSubdomain, field.NewPath("metadata")); len(findings) > 0 {
		return findings.ToAggregate()
	}
	k := key{resource, meta.Namespace, meta.Name}
	if _, repeated := c.data[k]; repeated {
		return fmt.Errorf("there is another %s named %s/%s", obj.Kind, k.namespace, k.name)
	}
	c.data[k] = entries()
	return nil
}

func (c *content) addPod(obj manifest.Object, node string) error {
	pod := &corev1.Pod{}
	if err := c.add(obj, "pods", pod, &pod.ObjectMeta, func() map[string][]byte { return nil }); err != nil {
		return err
	}
	pod.Spec.NodeName, pod.Status = node, corev1.PodStatus{}
	podspec.Default(&pod.Spec)
	if findings := check.Run(func(at check.At) { podspec.CheckPod(at, pod) }); len(findings) > 0 {
		return findings.ToAggregate()
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, digestAnnotation, fmt.Sprintf("%x", sha256.Sum256(obj.JSON)))
	c.pods = append(c.pods, pod)
	return nil
}
