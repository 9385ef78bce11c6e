package rest

import "errors"

// errRedefined ends a watch without a word. Its client resumes from its last event, under the new definition.
var errRedefined = errors.New("the kind has been defined anew")

// checkDefinition is called after reading events and before sending them. It fails if some may have been
// written under another definition than the watch shows them in.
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
	if current == nil || current.Origin.Shape != own.Origin.Shape || current.Kind.Kind != own.Kind.Kind {
		return errRedefined
	}
	return nil
}

// undefined reports whether the definition of a custom kind is gone.
func (w *Watch) undefined() bool {
	origin := w.request.Endpoint.Origin
	return origin != nil && w.service.Store.View().Get(origin.Key) == nil
}
