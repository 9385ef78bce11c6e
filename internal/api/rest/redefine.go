package rest

import (
	"errors"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
)

// errRedefined ends a watch without a word. Its client resumes from its last event, under the new definition.
var errRedefined = errors.New("the kind has been defined anew")

// checkDefinition is called after reading events and before sending them. It fails if some may have been
// written under another schema than the watch shows them in.
func (w *Watch) checkDefinition() error {
	own := w.request.Endpoint
	if own.Origin == nil {
		return nil
	}
	view := w.service.Store.View()
	if stored := view.Get(own.Origin.Key); stored == nil || stored.Revision == own.Origin.Revision {
		return nil
	}
	current := w.service.sameEndpoint(w.request, view)
	if current == nil || identity(current.Kind) != identity(own.Kind) {
		return errRedefined
	}
	return nil
}

// identity is all that decides how a custom kind shows an object.
func identity(k *kind.Kind) [3]string {
	return [3]string{k.Kind, k.Definition.Edition, k.StoredAs().Definition.Edition}
}

// definitionWatch wakes a watch when the definition of its kind changes. For a built-in kind it never does.
type definitionWatch struct {
	changed <-chan struct{}
	release func()

	store *state.Store
	key   storage.Key
}

func (w *Watch) followDefinition() *definitionWatch {
	d := &definitionWatch{store: w.service.Store, release: func() {}}
	if origin := w.request.Endpoint.Origin; origin != nil {
		d.key = origin.Key
		d.changed, d.release = d.store.Changed(origin.Key, origin.Revision)
	}
	return d
}

// rearm waits for the next change, and returns false if the definition is gone.
func (d *definitionWatch) rearm() bool {
	stored := d.store.View().Get(d.key)
	if stored != nil {
		d.release()
		d.changed, d.release = d.store.Changed(d.key, stored.Revision)
	}
	return stored != nil
}

func (d *definitionWatch) stop() { d.release() }
