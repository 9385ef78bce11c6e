package client

import (
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// decoding is for what a server has written. Reading a Pod back is the dearest part of writing its status, so this
// looks for no repeated keys, passes over managedFields, and reads a time without a second parser.
var decoding = sync.OnceValue(func() json.Options {
	return json.JoinOptions(jsontext.AllowDuplicateNames(true), json.WithUnmarshalers(json.JoinUnmarshalers(
		json.UnmarshalFromFunc(func(d *jsontext.Decoder, _ *[]metav1.ManagedFieldsEntry) error { return d.SkipValue() }),
		json.UnmarshalFromFunc(decodeTime),
	)))
})

func decodeTime(d *jsontext.Decoder, t *metav1.Time) error {
	token, err := d.ReadToken()
	if *t = (metav1.Time{}); err != nil || token.Kind() == 'n' {
		return err
	}
	parsed, err := time.Parse(time.RFC3339, token.String())
	t.Time = parsed.Local()
	return err
}
