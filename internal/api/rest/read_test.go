package rest

import "testing"

func FuzzAContinueTokenStaysInItsNamespaceAndSurvivesARoundTrip(f *testing.F) {
	f.Add(page{Revision: 7, From: position{"a", "b"}, Left: 3}.token(), "a")
	f.Add(page{Revision: -1, From: position{"a", "b"}}.token(), "")
	f.Add(page{From: position{"other", "b"}}.token(), "a")
	f.Fuzz(func(t *testing.T, token, namespace string) {
		p, err := parseToken(token, namespace)
		if err != nil {
			return
		}
		again, err := parseToken(p.token(), namespace)
		if err != nil || again != p || p.Revision < 0 || namespace != "" && p.From.Namespace != namespace {
			t.Errorf("%q in %q gave %+v, then %+v, %v", token, namespace, p, again, err)
		}
	})
}
