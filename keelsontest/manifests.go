package keelsontest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"

	manifestfile "github.com/keelson-io/keelson/internal/manifest"
)

// manifest is a cluster-scoped object from a file.
type manifest struct {
	unstructured.Unstructured
	origin string
}

// readManifests returns the objects of some kinds in files and folders. Of two with one name, the later counts.
// A path without any is an error, because it is most likely the wrong one.
func readManifests(paths []string, kinds ...string) (all []manifest, err error) {
	for _, path := range paths {
		files, err := manifestFiles(path)
		if err != nil {
			return nil, err
		}
		found := false
		for _, file := range files {
			err := manifestfile.Sift(file, func(o manifestfile.Object) error {
				if !slices.Contains(kinds, o.Kind) {
					return nil
				}
				m := manifest{origin: o.Origin}
				if err := json.Unmarshal(o.JSON, &m.Object); err != nil {
					return err
				}
				m.SetAPIVersion(o.APIVersion)
				m.SetKind(o.Kind)
				same := func(other manifest) bool { return other.GetKind() == m.GetKind() && other.GetName() == m.GetName() }
				all, found = append(slices.DeleteFunc(all, same), m), true
				return nil
			})
			if err != nil {
				return nil, err
			}
		}
		if !found {
			return nil, fmt.Errorf("%s holds no %s; name a YAML or JSON file with one, or the folder that it is directly in",
				path, strings.Join(kinds, " or "))
		}
	}
	return all, nil
}

// manifestFiles returns the path of a file, or the YAML and JSON files in a folder, but not what editors hide there.
func manifestFiles(path string) (files []string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("%w; a relative path starts at the folder of the test's package", err)
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		if slices.Contains([]string{".yaml", ".yml", ".json"}, extension) && !entry.IsDir() && entry.Name()[0] != '.' {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files, err
}

func (m manifest) resource(client dynamic.Interface) dynamic.ResourceInterface {
	plural, _ := meta.UnsafeGuessKindToResource(m.GroupVersionKind())
	return client.Resource(plural)
}

func (m manifest) create(ctx context.Context, client dynamic.Interface) error {
	if m.GroupVersionKind().Version != "v1" {
		return m.failed(fmt.Errorf("apiVersion %q is not served; write it as v1 of its group", m.GetAPIVersion()))
	}
	m.SetResourceVersion("") // The file may be what "kubectl get" printed.
	_, err := m.resource(client).Create(ctx, &m.Unstructured, metav1.CreateOptions{})
	return m.failed(err)
}

// failed says which manifest an error is about.
func (m manifest) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s %q: %w", m.origin, m.GetKind(), m.GetName(), err)
}
