package rest

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/internal/state"
)

const (
	// A watch without a time-out of its own ends after one to two of these, so that clients spread out again.
	usualWatchTime = 30 * time.Minute
	longestWatch   = 365 * 24 * time.Hour
	bookmarkPeriod = time.Minute
)

// Sink takes the events of a watch.
type Sink interface {
	// Send may hold the event back until the next Flush.
	Send(what watch.EventType, item render.Item) error
	Flush() error
}

// Watch is a watch request that has been found well-formed.
type Watch struct {
	// Timeout is how long Run will take at most.
	Timeout time.Duration

	service  *Service
	request  *Request
	options  *internalversion.ListOptions
	revision int64
	permit   Permit

	// These lie together, since a courier's cost is in the places of memory that it visits.
	selector selector
	standing standing
	deputy   deputy
}

// Watch checks a watch request. What goes wrong later is told in an event, as is the loss of its permit.
func (s *Service) Watch(r *Request, permit Permit) (*Watch, error) {
	options, selector, err := r.listOptions()
	if err != nil {
		return nil, err
	}
	w := &Watch{
		service: s, request: r, options: options, selector: *selector, permit: permit, Timeout: usualWatchTime + rand.N(usualWatchTime),
	}
	if seconds := options.TimeoutSeconds; seconds != nil && *seconds != 0 {
		w.Timeout = time.Duration(min(max(*seconds, 0), int64(longestWatch.Seconds()))) * time.Second
	}
	if initial := options.SendInitialEvents; r.Past != nil && initial != nil && *initial {
		// A client that stops reading holds its list's room among pastLists until it is cut off.
		w.Timeout = min(w.Timeout, pastListLife)
	}
	w.revision, err = parseRevision(options.ResourceVersion)
	return w, err
}

// Run sends events until the time is up, the sink fails, or ctx or stop ends. After stop it ends in good order.
func (w *Watch) Run(ctx, stop context.Context, sink Sink) {
	if err := w.run(ctx, stop, sink); err != nil && ctx.Err() == nil && !errors.Is(err, errRedefined) && !errors.Is(err, state.ErrStranded) {
		// If it was the sink that failed, there is no one left to tell.
		_ = sink.Send(watch.Error, render.Item{Value: StatusOf(err)})
	}
	_ = sink.Flush()
}

func (w *Watch) run(ctx, stop context.Context, sink Sink) error {
	if w.request.Past != nil {
		return w.runPast(ctx, stop, sink)
	}
	after, initial, err := w.start(ctx)
	if err != nil {
		return err
	}
	watcher := w.service.Store.Watch(w.request.scope(), w.selector.interest(), after)
	defer watcher.Stop()
	// The watcher comes first, since the feed may move far while these are sent.
	if initial != nil {
		if err := w.sendInitial(ctx, sink, initial.Collection(w.request.scope()), after); err != nil {
			return err
		}
	}
	w.standing = newStanding(w, watcher)
	defer w.standing.release()
	if origin := w.request.Endpoint.Origin; origin != nil {
		defer watcher.WakeOn(origin.Key)()
	}
	// The client learns that its watch is open only now, when no later write can be missed.
	if err := sink.Flush(); err != nil {
		return err
	}

	// Everything that can happen signals on one channel: waiting on several would be a tenth of an event's cost.
	end := time.Now().Add(w.Timeout)
	nextBookmark := time.Now().Add(bookmarkPeriod)
	timer := time.AfterFunc(min(w.Timeout, bookmarkPeriod), watcher.Wake)
	defer timer.Stop()
	defer context.AfterFunc(ctx, watcher.Wake)()
	defer context.AfterFunc(stop, watcher.Wake)()
	for deputy := w.appoint(ctx, sink); err == nil; {
		watcher.Wait(deputy)
		now := time.Now()
		switch {
		case ctx.Err() != nil:
			return nil
		case stop.Err() != nil || !now.Before(end) || w.undefined():
			return w.catchUp(ctx, watcher, sink)
		case !now.Before(nextBookmark):
			nextBookmark = now.Add(bookmarkPeriod)
			timer.Reset(min(end.Sub(now), bookmarkPeriod))
			err = w.catchUp(ctx, watcher, sink)
		default:
			_, err = w.forward(ctx, watcher, sink)
		}
		if err == nil {
			err = sink.Flush()
		}
	}
	return err
}

// forward sends the next events that are ready, and returns the revision that they reach.
func (w *Watch) forward(ctx context.Context, watcher *state.Watcher, sink Sink) (int64, error) {
	events, reached, err := watcher.Next(ctx)
	if err == nil {
		err = w.standing.check()
	}
	if err == nil {
		err = w.checkDefinition()
	}
	if err == nil && w.request.converts() {
		err = w.sendConverted(ctx, sink, events)
	} else {
		for i := 0; i < len(events) && err == nil; i++ {
			err = w.send(sink, events[i])
		}
	}
	clear(events)
	return reached, err
}

// catchUp sends the events up to now, and then a bookmark, which therefore overtakes none.
func (w *Watch) catchUp(ctx context.Context, watcher *state.Watcher, sink Sink) error {
	for now := w.service.storeOf(w.request).View().Revision; ; {
		reached, err := w.forward(ctx, watcher, sink)
		if err != nil {
			return err
		}
		if reached >= now {
			return w.bookmark(sink, reached, nil)
		}
	}
}

// start returns the revision to go on from, and its view if the objects that exist are wanted.
func (w *Watch) start(ctx context.Context) (int64, *state.View, error) {
	view, err := w.service.storeOf(w.request).Reach(ctx, w.revision)
	if err == nil {
		err = w.checkDefinition()
	}
	if err != nil {
		return 0, nil, err
	}
	if initial := w.options.SendInitialEvents; initial == nil || !*initial {
		if w.revision == 0 {
			return view.Revision, nil, nil
		}
		if err = w.request.checkTenancy(view, w.revision); err == nil {
			_, err = w.service.checkReach(ctx, &w.selector, w.revision)
		}
		return w.revision, nil, err
	}
	// The view may be later than the one in which the request was allowed.
	_, err = w.permit(w.service.Reader(w.request.Workspace))
	return view.Revision, view, err
}

// sendInitial sends the selected objects of a collection, and then the bookmark that says so.
func (w *Watch) sendInitial(ctx context.Context, sink Sink, collection state.Collection, revision int64) error {
	list, err := w.selector.page(ctx, collection, page{}, 0)
	if err != nil {
		return err
	}
	for obj := range list.Items {
		if err := sink.Send(watch.Added, render.Item{Stored: obj}); err != nil {
			return err
		}
	}
	return w.bookmark(sink, revision, map[string]string{metav1.InitialEventsAnnotationKey: "true"})
}

func (w *Watch) send(sink Sink, e *state.Event) error {
	if what, obj := w.see(e); obj != nil {
		return sink.Send(what, render.Item{Stored: obj})
	}
	return nil
}

// see shows a change as the selector sees it, if at all: an object that enters it is added, and one that leaves is deleted.
func (w *Watch) see(e *state.Event) (watch.EventType, *state.Object) {
	switch was, is := w.selector.matches(e.Old), w.selector.matches(e.New); {
	case was && is:
		return watch.Modified, e.New
	case is:
		return watch.Added, e.New
	case was:
		return watch.Deleted, e.Last()
	}
	return "", nil
}

func (w *Watch) bookmark(sink Sink, revision int64, annotations map[string]string) error {
	if !w.options.AllowWatchBookmarks {
		return nil
	}
	k := w.request.Endpoint.Kind
	obj := k.New()
	obj.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind())
	obj.SetResourceVersion(strconv.FormatInt(revision, 10))
	obj.SetAnnotations(annotations)
	return sink.Send(watch.Bookmark, render.Item{Value: obj})
}
