package manifests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAMistakeIsRefusedWithItsPlace(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i}]}}\n"
	for want, text := range map[string]string{
		"only Pods, ConfigMaps and Secrets": "{apiVersion: apps/v1, kind: Deployment}",
		"another Pod named default/p":       pod,
		"spec.containers[0].imago":          strings.Replace(pod, "image", "imago", 1),
		"metadata.name":                     strings.Replace(pod, "name: p", "name: ../q", 1),
		"spec.containers[0].name":           strings.NewReplacer("name: p", "name: q", "name: c", "name: ../c").Replace(pod),
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "pods.yaml"), []byte(pod+"---\n"+text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := read(dir, "edge"); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "pods.yaml:3") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
