package keelsontest

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
)

// establishLimit ends a wait that takes milliseconds unless something is broken.
const establishLimit = time.Minute

// CRDs installs the CustomResourceDefinitions in files and folders. A folder stands for the .yaml, .yml and .json
// files that are directly in it. Objects of other kinds are passed over, but each path must hold a definition.
func CRDs(paths ...string) Option {
	return optionFunc(func(p *plan) { p.crds = append(p.crds, paths...) })
}

// define creates definitions and waits for their status, which alone tells whether two claim the same name.
func define(ctx context.Context, client dynamic.Interface, crds []manifest) error {
	for _, m := range crds {
		if err := m.create(ctx, client); err != nil {
			return err
		}
	}
	for _, m := range crds {
		err := wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, establishLimit, true, func(ctx context.Context) (bool, error) {
			stored, err := m.resource(client).Get(ctx, m.GetName(), metav1.GetOptions{})
			if err != nil {
				return false, err
			}
			return established(stored)
		})
		if err != nil {
			return m.failed(err)
		}
	}
	return nil
}

func established(crd *unstructured.Unstructured) (done bool, err error) {
	for _, condition := range mappings(crd.Object, "status", "conditions") {
		if condition["type"] == "NamesAccepted" && condition["status"] == "False" {
			return false, fmt.Errorf("its names clash with another definition's: %v", condition["message"])
		}
		done = done || condition["type"] == "Established" && condition["status"] == "True"
	}
	return done, nil
}

// mappings returns the items of a list in an object. They share its memory.
func mappings(object map[string]any, path ...string) (items []map[string]any) {
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	list, _ := value.([]any)
	for _, item := range list {
		if fields, ok := item.(map[string]any); ok {
			items = append(items, fields)
		}
	}
	return items
}
