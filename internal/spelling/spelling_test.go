package spelling

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
)

func FuzzVerdictsAreTheLibrarys(f *testing.F) {
	for _, seed := range []string{
		"", "a", "-a", "a-", "a-b", "a.b", "a..b", "A", "a_b", "_a", "a.", "a/b", "A/b", "a/B", "/a", "a/", "a/b/c", "a.b/c.d", "é", "a\n",
		"1", "1a", "a1", "1-1", "a--b",
	} {
		f.Add(seed)
	}
	for _, length := range []int{15, 16, 63, 64, 253, 254} {
		long := strings.Repeat("a", length)
		f.Add(long)
		f.Add(long + "/a")
		f.Add("a/" + long)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if !slices.Equal(Label(value), content.IsDNS1123Label(value)) || !slices.Equal(Subdomain(value), content.IsDNS1123Subdomain(value)) ||
			!slices.Equal(LabelKey(value), content.IsLabelKey(value)) || !slices.Equal(LabelValue(value), content.IsLabelValue(value)) ||
			!slices.Equal(PortName(value), validation.IsValidPortName(value)) {
			t.Errorf("the verdicts on %q differ", value)
		}
	})
}
