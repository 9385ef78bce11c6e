package controller

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// gatherTime is how long a watch rests after a few events. Waking up costs more than reading an event, so
	// a busy resource is read in batches, while news of a quiet one comes at once.
	gatherTime = 20 * time.Millisecond
	// fullBatch is so many events that waking up no longer counts.
	fullBatch = 100
	// keptBytes is the most buffer that a watch keeps between batches.
	keptBytes = 16 << 10
)

// stream is a metadata watch that goes on from one request to the next.
type stream struct {
	resource *Resource
	// path is the collection, and selector a field selector or empty.
	path, selector string
	observe        func(*Event)
	// divert, if set, takes each line as it is, and nothing is observed.
	divert func(*wireEvent)
	// gather is how long events may wait.
	gather time.Duration

	// version is where to go on from. It is empty until Synced.
	version string
	decoder eventDecoder
	event   Event
	unread  []byte
	batch   int
	err     error
}

// watch sends one request, and returns when its answer ends.
func (s *stream) watch(ctx context.Context, c *Client) error {
	query := url.Values{"watch": {"true"}, "allowWatchBookmarks": {"true"}, "fieldSelector": {s.selector}}
	if s.version == "" {
		s.tell(Reset, Meta{})
		query.Set("sendInitialEvents", "true")
		query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchNotOlderThan))
	} else {
		query.Set("resourceVersion", s.version)
	}
	s.unread, s.err = nil, nil
	_, err := c.send(ctx, request{method: http.MethodGet, path: s.path + "?" + query.Encode(), accept: metadataJSON}, s)
	if s.err != nil || apierrors.IsResourceExpired(err) || apierrors.IsNotFound(err) {
		s.version = ""
	}
	return cmp.Or(s.err, err)
}

// Write takes the next bytes of the answer, which has one event to a line.
func (s *stream) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		if s.err != nil {
			break
		}
		if whole := line[len(line)-1] == '\n'; !whole || len(s.unread) > 0 {
			if s.unread = append(s.unread, line...); !whole {
				break
			}
			line, s.unread = s.unread, nil
		}
		s.err = s.take(line)
	}
	return len(data), s.err
}

func (s *stream) take(line []byte) error {
	if err := s.decoder.read(line); err != nil {
		return fmt.Errorf("read an event: %w", err)
	}
	if s.divert != nil {
		s.divert(&s.decoder.wireEvent)
		return nil
	}
	what, meta := s.decoder.Type, s.decoder.Object.Meta
	switch {
	case what == failure:
		return fmt.Errorf("the server ended the watch: %.500s", line)
	case s.version != "":
		s.version = meta.ResourceVersion
		if what != bookmark {
			s.batch++
			s.tell(what, meta)
		}
	case what != bookmark:
		s.tell(Existing, meta)
	case bytes.Contains(line, []byte(metav1.InitialEventsAnnotationKey)):
		s.version = meta.ResourceVersion
		s.tell(Synced, Meta{})
	}
	return nil
}

func (s *stream) tell(what EventType, meta Meta) {
	s.event = Event{Type: what, Resource: s.resource, Meta: meta}
	s.observe(&s.event)
}

// Flush ends a batch. The server keeps the events that come while it waits.
func (s *stream) Flush() {
	if cap(s.decoder.scratch) > keptBytes {
		s.decoder.scratch = nil
	}
	if 0 < s.batch && s.batch < fullBatch {
		time.Sleep(s.gather)
	}
	s.batch = 0
}
