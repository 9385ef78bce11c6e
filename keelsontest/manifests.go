package keelsontest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"github.com/keelson-io/keelson/internal/configfile"
)

// manifest is a cluster-scoped object from a file.
type manifest struct {
	unstructured.Unstructured
	file string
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
			objects, err := readFile(file)
			if err != nil {
				return nil, err
			}
			for _, m := range objects {
				if slices.Contains(kinds, m.GetKind()) {
					same := func(other manifest) bool { return other.GetKind() == m.GetKind() && other.GetName() == m.GetName() }
					all, found = append(slices.DeleteFunc(all, same), m), true
				}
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

// readFile returns a file's objects, those in a List included.
func readFile(file string) (objects []manifest, err error) {
	text, err := configfile.Text(file)
	if err != nil {
		return nil, err
	}
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text))
	for number := 1; ; number++ {
		var document exactValue
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s, document %d: %w", file, number, err)
		}
		// What is no mapping is an empty document, or something like a kustomize patch.
		fields, _ := document.value.(map[string]any)
		items, isList := fields["items"].([]any)
		if !isList {
			items = []any{fields}
		}
		for _, item := range items {
			if fields, _ := item.(map[string]any); fields != nil {
				objects = append(objects, manifest{unstructured.Unstructured{Object: fields}, file})
			}
		}
	}
}

// exactValue is any JSON value, with its integers as int64.
type exactValue struct{ value any }

func (v *exactValue) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &v.value) }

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
	return fmt.Errorf("%s: %s %q: %w", m.file, m.GetKind(), m.GetName(), err)
}
