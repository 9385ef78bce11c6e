package codec

import (
	"context"
	"errors"
	"sync"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/internal/untyped"
)

const (
	// ReviewObjects is the most objects that are sent to a converter at once.
	ReviewObjects = 500
	// reviewBytes is the size of stored objects from which no more are added to a review.
	reviewBytes = 2 << 20
)

// remote is the part of a codec whose kind is converted by a webhook or a script. What that makes of a stored
// object is kept as an object of its own, just as if it had been stored in the codec's version. So selectors and
// renderers need no context, and no answer fails halfway.
type remote struct {
	cache *state.Cache

	mu      sync.Mutex
	current *converter
}

// converter is what is known of one revision of the converter.
type converter struct {
	revision  int64
	converted *state.Form[*state.Object]
	// underWay has the objects that are being converted, so that a crowd of watchers causes one review.
	underWay map[*state.Object]*review
}

// converter must be called with the lock held.
func (r *remote) converter(definition *untyped.Definition) *converter {
	var revision int64
	if definition.ConverterRevision != nil {
		revision = definition.ConverterRevision()
	}
	if r.current == nil || r.current.revision != revision {
		r.current = &converter{revision, state.NewForm[*state.Object](r.cache, nil), map[*state.Object]*review{}}
	}
	return r.current
}

// review is one call of the converter. Its outcome may be read once done is closed.
type review struct {
	by      *converter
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
	by, size := c.remote.converter(c.kind.Definition), 0
	for i, stored := range objects {
		var r *review
		if stored != nil && !c.asStored(stored) && stored.APIVersion() != c.kind.APIVersion() {
			if converted, ok := by.converted.Cached(stored); ok {
				objects[i] = converted
			} else if r = by.underWay[stored]; r == nil {
				if own == nil {
					own = &review{by: by, done: make(chan struct{})}
				}
				r, by.underWay[stored] = own, own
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
			delete(r.by.underWay, stored)
		}
		close(r.done)
	}()
	r.converted, r.err = c.convertAll(ctx, r.by, r.objects)
	r.abandoned = ctx.Err() != nil
}

func (c *Codec) convertAll(ctx context.Context, by *converter, all []*state.Object) (_ map[*state.Object]*state.Object, err error) {
	objects := make([]*untyped.Object, len(all))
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
		by.converted.Keep(stored, converted[stored], len(content.JSON))
	}
	return converted, nil
}
