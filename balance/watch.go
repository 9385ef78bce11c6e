package balance

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// maxBarrenLegs is how many connections in a row may end at once, and with no event, before a watch ends too.
const maxBarrenLegs = 3

// movingWatch is the body of a watch. It passes on whole events from one server, a leg; when that ends early,
// it asks another for what follows the last event.
//
// A watch without a revision begins with the present objects, in no order of revisions. Until those are over
// it cannot move, and ends like any other. To see where they end, the balancer asks for the bookmark that marks it.
type movingWatch struct {
	transport *transport
	request   *http.Request
	shape     shape
	query     url.Values
	stop      context.CancelFunc
	// deadline is when the caller's timeoutSeconds ends, if it gave one.
	deadline time.Time
	// marked says that the request asks for the bookmark though the caller did not, and hide that the
	// caller wants no bookmark at all.
	marked, hide bool
	// listing is true while the present objects arrive.
	listing atomic.Bool

	// The rest belongs to the reader.
	framing     framing
	contentType string
	leg         *leg
	barren      int
	// last is the latest whole event, unread what the caller has yet to get of it, and spare a free buffer.
	last, unread, spare []byte
	err                 error
}

// leg is one request of a moving watch.
type leg struct {
	response *http.Response
	events   *bufio.Reader
	began    time.Time
	fruitful bool
	end      context.CancelFunc
}

func (t *transport) watch(request *http.Request, s shape) (*http.Response, error) {
	ctx, stop := context.WithCancel(request.Context())
	query := request.URL.Query()
	w := &movingWatch{transport: t, request: request.WithContext(ctx), shape: s, query: query, stop: stop}
	w.request.Header = request.Header.Clone()
	w.request.Header.Del("Accept-Encoding") // The events must be readable.
	if seconds, err := strconv.ParseUint(query.Get("timeoutSeconds"), 10, 31); err == nil && seconds > 0 {
		w.deadline = time.Now().Add(time.Duration(seconds) * time.Second)
	}
	w.marked = query.Get("resourceVersion") == "" && !query.Has("sendInitialEvents") && !query.Has("resourceVersionMatch")
	w.hide = !isSet(query, "allowWatchBookmarks")
	w.listing.Store(w.marked || isSet(query, "sendInitialEvents"))

	if err := w.open(); err != nil {
		stop()
		return nil, err
	}
	response := *w.leg.response
	w.contentType = response.Header.Get("Content-Type")
	if response.StatusCode == http.StatusOK {
		w.framing = framingOf(w.contentType)
	}
	response.Body = w
	return &response, nil
}

// open starts a leg that delivers what follows the last event.
func (w *movingWatch) open() error {
	query := w.request.URL.Query()
	switch {
	case w.last != nil:
		query.Set("resourceVersion", w.framing.revision(w.last))
		query.Del("sendInitialEvents")
		query.Del("resourceVersionMatch")
	case w.marked:
		query.Set("sendInitialEvents", "true")
		query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchNotOlderThan))
		query.Set("allowWatchBookmarks", "true")
	}
	if !w.deadline.IsZero() {
		query.Set("timeoutSeconds", strconv.Itoa(max(1, int(time.Until(w.deadline).Round(time.Second).Seconds()))))
	}
	ctx, end := context.WithCancel(w.request.Context())
	response, e, err := w.transport.try(withQuery(w.request.WithContext(ctx), query), w.shape)
	if err != nil {
		end()
		return err
	}
	code := response.StatusCode
	readable := code == http.StatusOK && framingOf(response.Header.Get("Content-Type")) != nil
	forget := w.transport.balancer.pool.lodge(e, &tenant{leave: func() {
		if readable && !w.listing.Load() {
			end()
		}
	}})
	// A watch that cannot move is better ended than left on a server that has fallen silent, or stays unready.
	forgetLast := w.transport.balancer.pool.lodge(e, &tenant{costly: true, leave: end})
	context.AfterFunc(ctx, func() {
		forget()
		forgetLast()
		_ = response.Body.Close()
	})
	unfit := []int{http.StatusOK, http.StatusBadRequest, http.StatusNotAcceptable, http.StatusUnprocessableEntity}
	if w.marked && w.last == nil && !readable && slices.Contains(unfit, code) {
		// An older server, or a format in which bookmarks cannot be hidden.
		end()
		w.marked = false
		return w.open()
	}
	w.leg = &leg{response: response, events: bufio.NewReader(response.Body), began: time.Now(), end: end}
	return nil
}

func (w *movingWatch) Read(p []byte) (int, error) {
	if w.framing == nil {
		return w.leg.events.Read(p)
	}
	for len(w.unread) == 0 {
		if w.err != nil {
			return 0, w.err
		}
		if event, err := w.framing.next(w.leg.events, w.spare[:0]); err != nil {
			w.err = w.move(err)
		} else {
			w.err = w.take(event)
		}
	}
	n := copy(p, w.unread)
	w.unread = w.unread[n:]
	return n, nil
}

func (w *movingWatch) Close() error {
	w.stop()
	return nil
}

// take makes an event the last one. An error is for after the caller has read it.
func (w *movingWatch) take(event []byte) error {
	kind := w.framing.eventType(event)
	if kind == watch.Error && w.marked && w.last == nil {
		// A server whose store cannot mark the end of the present objects says so only now.
		w.marked = false
		return w.move(io.EOF)
	}
	w.spare, w.last, w.leg.fruitful = w.last, event, true
	if kind != watch.Bookmark || !w.hide {
		w.unread = event
	}
	switch {
	case kind == watch.Error:
		w.leg.end()
		return io.EOF
	case kind == watch.Modified, kind == watch.Deleted,
		kind == watch.Bookmark && bytes.Contains(event, []byte(metav1.InitialEventsAnnotationKey)):
		w.listing.Store(false)
	}
	return nil
}

// move goes on with a new leg after one has ended for a cause. It returns the cause if the watch must end too.
func (w *movingWatch) move(cause error) error {
	w.leg.end()
	ctx := w.request.Context()
	if errors.Is(cause, context.Canceled) && ctx.Err() == nil {
		cause = io.EOF // The balancer ended the leg.
	}
	if w.barren++; w.leg.fruitful || time.Since(w.leg.began) > w.transport.balancer.pace.ask {
		w.barren = 0
	}
	over := !w.deadline.IsZero() && time.Until(w.deadline) < time.Second/2
	over = over || w.transport.balancer.options.EndWatches
	if ctx.Err() != nil || over || w.barren >= maxBarrenLegs || errors.Is(cause, errEventTooLarge) || !w.canResume() {
		return cause
	}
	// If the next server refuses, the caller hears why when it opens its next watch.
	if w.open() != nil {
		return cause
	}
	if answer := w.leg.response; answer.StatusCode != http.StatusOK || answer.Header.Get("Content-Type") != w.contentType {
		w.leg.end()
		return cause
	}
	return nil
}

func (w *movingWatch) canResume() bool {
	if w.last == nil {
		// Asking again is right, unless the watch was to start at a present that has passed.
		return w.listing.Load() || w.query.Get("resourceVersion") != ""
	}
	return !w.listing.Load() && w.framing.revision(w.last) != ""
}
