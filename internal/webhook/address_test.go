package webhook

import "testing"

func TestATargetsPathIsCleaned(t *testing.T) {
	for path, want := range map[string]string{"": "/", "//validate": "/validate", "/a//b/": "/a/b"} {
		for _, target := range []Target{{URL: "https://hook" + path}, {Service: &Service{Path: path}}} {
			if got, err := target.address(); err != nil || got.Path != want {
				t.Errorf("%q: got %v, %v, want the path %q", path, got, err, want)
			}
		}
	}
}
