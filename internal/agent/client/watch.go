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
	for decoder := jsontext.NewDecoder(response.Body); ; {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object jsontext.Value  `json:"object"`
		}
		if err := json.UnmarshalDecode(decoder, &event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if event.Type == watch.Error {
			var status metav1.Status
			if err := json.Unmarshal(event.Object, &status); err != nil {
				return err
			}
			return &apierrors.StatusError{ErrStatus: status}
		}
		obj := new(T)
		if err := json.Unmarshal(event.Object, obj); err != nil || !visit(event.Type, obj) {
			return err
		}
	}
}
