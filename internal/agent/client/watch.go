package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keelson-io/keelson/internal/api/plainjson"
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
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, maxAnswerBytes)
	for lines.Scan() {
		what, object, err := decodeEvent[T](lines.Bytes())
		if err != nil || !visit(what, object) {
			// A line that was cut short says less than the reason for that.
			return cmp.Or(lines.Err(), err)
		}
	}
	return lines.Err()
}

type event[T any] struct {
	Type   watch.EventType `json:"type"`
	Object *T              `json:"object"`
}

// decodeEvent returns an event of the type ERROR as its refusal.
func decodeEvent[T any](line []byte) (watch.EventType, *T, error) {
	var e event[T]
	err := decode(line, &e)
	if e.Type == watch.Error {
		var refusal event[metav1.Status]
		if err = decode(line, &refusal); err == nil && refusal.Object != nil {
			err = &apierrors.StatusError{ErrStatus: *refusal.Object}
		}
	}
	if err == nil && e.Object == nil {
		err = errors.New("the watch has an event with no object")
	}
	return e.Type, e.Object, err
}

// decode is for what a server has written. Reading a Pod back is the dearest part of writing its status.
func decode[T any](data []byte, into *T) error {
	if plainjson.Decode(data, into) {
		return nil
	}
	*into = *new(T)
	return json.Unmarshal(data, into)
}
