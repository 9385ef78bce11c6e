package codec

import (
	"context"
	"errors"
	"sync"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

const (
	// ReviewObjects is the most objects that are sent to a converter at once.
	ReviewObjects = 500
	// reviewBytes is the size of stored objects from which no more are added to a review.
	reviewBytes = 2 << 20
)

// remote is the part of a codec whose kind is converted by another server. What that server makes of a stored
// object is kept as an object of its own, just as if it had been stored in the codec's version. So selectors and
// renderers need no context, and no answer fails halfway.
type remote struct {
	converted *state.Form[*state.Object]

	mu sync.Mutex
	// underWay has the objects that are being converted, so that a crowd of watchers causes one review.
	underWay map[*state.Object]*review
}

// review is one call of the converter. Its outcome may be read once done is closed.
type review struct {
	objects []*state.Object

	done      chan struct{}
	converted map[*state.Object]*state.Object
	err       error
	// abandoned is set if it failed because its own client left.
	abandoned bool
}

// Remote reports whether stored objects have to go through Convert before anything else reads them.
func (c *Codec) Remote() bool { return c.remote != nil }

// Convert replaces each object that is stored in another version by its form in the codec's. Objects may be nil.
func (c *Codec) Convert(ctx context.Context, objects []*state.Object) error {
	for c.remote != nil && len(objects) > 0 {
		own, awaited := c.claim(objects)
		if own != nil {
			c.carryOut(ctx, own)
		}
		settled := len(awaited)
		for i, r := range awaited {
			if r == nil {
				continue
			}
			select {
			case <-r.done:
			case <-ctx.Done():
				return ctx.Err()
			}
			switch {
			case r.err == nil:
				objects[i] = r.converted[objects[i]]
			case r == own, !r.abandoned && len(r.objects) == 1:
				return r.err
			default:
				// Another's review need not have failed over this object.
				settled = min(settled, i)
			}
		}
		objects = objects[settled:]
	}
	return nil
}

// claim looks at as many of the objects as fill one review. It replaces those whose form is cached, and returns
// for each of the others the review that converts it: own, which the caller must carry out, or another's.
func (c *Codec) claim(objects []*state.Object) (own *review, awaited []*review) {
	c.remote.mu.Lock()
	defer c.remote.mu.Unlock()
	size := 0
	for i, stored := range objects {
		var r *review
		if stored != nil && !c.asStored(stored) && stored.APIVersion() != c.kind.APIVersion() {
			if converted, ok := c.remote.converted.Cached(stored); ok {
				objects[i] = converted
			} else if r = c.remote.underWay[stored]; r == nil {
				if own == nil {
					own = &review{done: make(chan struct{})}
				}
				r, c.remote.underWay[stored] = own, own
				own.objects, size = append(own.objects, stored), size+len(stored.JSON())
			}
		}
		if awaited = append(awaited, r); size >= reviewBytes || own != nil && len(own.objects) == ReviewObjects {
			break
		}
	}
	return own, awaited
}

func (c *Codec) carryOut(ctx context.Context, r *review) {
	r.err = errors.New("the conversion was broken off") // It stays if there is a panic.
	defer func() {
		c.remote.mu.Lock()
		defer c.remote.mu.Unlock()
		for _, stored := range r.objects {
			delete(c.remote.underWay, stored)
		}
		close(r.done)
	}()
	r.converted, r.err = c.convertAll(ctx, r.objects)
	r.abandoned = ctx.Err() != nil
}

func (c *Codec) convertAll(ctx context.Context, all []*state.Object) (_ map[*state.Object]*state.Object, err error) {
	objects := make([]*kind.Custom, len(all))
	for i, stored := range all {
		if objects[i], err = c.decodeAsStored(stored); err != nil {
			return nil, err
		}
	}
	if objects, err = c.kind.Definition.Convert(ctx, objects); err != nil {
		return nil, err
	}
	converted := make(map[*state.Object]*state.Object, len(all))
	for i, stored := range all {
		Trim(c.kind, objects[i])
		content, err := contentOf(nil, c.kind, objects[i])
		if err != nil {
			return nil, err
		}
		converted[stored] = stored.With(content)
		c.remote.converted.Keep(stored, converted[stored], len(content.JSON))
	}
	return converted, nil
}
