package podspec

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
)

func FuzzQuickFormatsAgreeWithTheLibrary(f *testing.F) {
	for _, seed := range []string{
		"", "a", "-a", "a-", "a-b", "a.b", "a..b", "A", "a_b", "a/b", "/a", "a/", "a/b/c", "a.b/c.d", "é",
		strings.Repeat("a", 63), strings.Repeat("a", 64), strings.Repeat("a", 253), strings.Repeat("a", 254),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if !slices.Equal(isLabel(value), content.IsDNS1123Label(value)) ||
			!slices.Equal(isSubdomain(value), content.IsDNS1123Subdomain(value)) ||
			!slices.Equal(isLabelKey(value), content.IsLabelKey(value)) {
			t.Errorf("the verdicts on %q differ", value)
		}
	})
}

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
