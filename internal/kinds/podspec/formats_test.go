package podspec

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyAWellFormedLatestImageIsAlwaysPulled(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for image, always := range map[string]bool{
		"app": true, "app:latest": true, "host.example:5000/team/app": true, "app:latest" + digest: true,
		"app:1": false, "app" + digest: false, "host.example:5000/app:1": false,
		"": false, "App": false, "a b": false, strings.Repeat("a", 256): false, strings.Repeat("a", 64): false,
	} {
		if got := pullPolicyOf(image); (got == corev1.PullAlways) != always {
			t.Errorf("%q is pulled %s", image, got)
		}
	}
}
