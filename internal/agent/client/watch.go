package client

import (
	"context"
	"errors"
	"io"
	"net/url"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// Watch passes on the events of a collection until visit returns false or the server ends the watch, which are no
// errors.
func Watch[T any](ctx context.Context, c *Client, path string, query url.Values, visit func(watch.EventType, *T) bool) error {
	response, err := c.open(ctx, Request{Path: path + "?watch=true&" + query.Encode()})
	if response != nil {
		defer response.Body.Close()
	}
	if err != nil {
		return err
	}
	for decoder := jsontext.NewDecoder(response.Body, decoding()); ; {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object payload[T]      `json:"object"`
		}
		event.Object.of = &event.Type
		switch err := json.UnmarshalDecode(decoder, &event); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case event.Object.refusal != nil:
			return &apierrors.StatusError{ErrStatus: *event.Object.refusal}
		case event.Object.value == nil:
			return errors.New("the watch has an event with no object")
		case !visit(event.Type, event.Object.value):
			return nil
		}
	}
}

// payload is the object of an event, decoded in the same pass. Servers write the event's type before it.
type payload[T any] struct {
	of      *watch.EventType
	value   *T
	refusal *metav1.Status
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (p *payload[T]) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if *p.of == watch.Error {
		return json.UnmarshalDecode(d, &p.refusal)
	}
	return json.UnmarshalDecode(d, &p.value)
}
