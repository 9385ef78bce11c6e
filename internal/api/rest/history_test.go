package rest

import (
	"net/url"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func FuzzAQueryForHistoryIsUsableOrABadRequest(f *testing.F) {
	for _, seed := range []string{"", "resource=pods&namespace=a&name=b&limit=3", "follow=1&recent=1h", "continue=eyJhZnRlciI6e319", "continue=bnVsbA"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		query, _ := url.ParseQuery(text)
		h, err := ParseHistory(query)
		if err != nil && !apierrors.IsBadRequest(err) || err == nil && (h.limit < 1 || h.limit > mostChanges || h.isContinued && h.place.After == nil) {
			t.Errorf("%q: got %+v and %v", text, h, err)
		}
	})
}
