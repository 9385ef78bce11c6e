package client

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestResourcesAreNamedAsInKubectl(t *testing.T) {
	resource := func(group, version, kind, plural string, aliases ...string) *Resource {
		return &Resource{GroupVersionKind: schema.GroupVersionKind{Group: group, Version: version, Kind: kind}, Plural: plural, Aliases: aliases}
	}
	c := &Catalog{Resources: []*Resource{
		resource("", "v1", "Event", "events", "ev", "event"),
		resource("events.k8s.io", "v1", "Event", "events", "ev", "event"),
		resource("autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", "hpa", "scaler"),
		resource("autoscaling", "v1", "HorizontalPodAutoscaler", "horizontalpodautoscalers", "hpa"),
		resource("example.com", "v1", "Scaler", "scalers", ""),
	}}
	for name, want := range map[string]int{
		"events": 0, "EV": 0, "Event": 0, "events.v1.": 0, "ev.events.k8s.io": 1, "events.events": 1, "hpa": 2, "hpa.autoscaling": 2,
		"hpa.v1.autoscaling": 3, "scaler": 4, "scalers.example": 4, "": -1, "events.apps": -1, "hpa.v3.autoscaling": -1,
	} {
		got, err := c.Resolve(name)
		if want < 0 && !errors.Is(err, ErrUnknownResource) || want >= 0 && got != c.Resources[want] {
			t.Errorf("%q: got %v and %v, want resource %d", name, got, err, want)
		}
	}
}

func FuzzATargetIsWhatItsArgumentsSay(f *testing.F) {
	for _, seed := range []string{"", "po", "po/a", "po a", "po/a b", "po/", "/a", "po/..", "po,svc", "po a/b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Fields(line)
		got, err := ParseTarget(args)
		if err == nil && (strings.TrimSuffix(got.Resource+"/"+got.Name, "/") != strings.Join(args, "/") || got.Name == "..") {
			t.Errorf("%q was read as %+v", args, got)
		}
	})
}
