package rest

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

func (s *Service) get(ctx context.Context, r *Request) (Answer, error) {
	revision, err := parseRevision(r.Query.Get("resourceVersion"))
	if err != nil {
		return Answer{}, err
	}
	stored, err := s.find(ctx, r, revision)
	if err != nil {
		return Answer{}, err
	}
	if stored == nil {
		return Answer{}, apierrors.NewNotFound(r.resource(), r.Name)
	}
	if stored, err = r.convert(ctx, stored); err != nil {
		return Answer{}, err
	}
	if !r.Endpoint.IsScale() {
		return Answer{Code: http.StatusOK, Item: render.Item{Stored: stored}}, nil
	}
	obj, err := r.Endpoint.Codec.Shared(stored)
	if err != nil {
		return Answer{}, err
	}
	return Answer{Code: http.StatusOK, Item: render.Item{Value: scaleOf(r.Endpoint, obj)}}, nil
}

// position is where a page starts. The zero position is the start of the list.
type position struct {
	Namespace string `json:"ns,omitempty"`
	Name      string `json:"name"`
}

// page is the part of a list that a request asks for, and the content of a continue token. It names no
// state of this process, so a token also works after a restart.
type page struct {
	// Revision is the one to show, or 0 for the latest.
	Revision int64    `json:"rev,omitempty"`
	From     position `json:"from"`
	// Left counts the objects from From on, if known, so that only the first page has to.
	Left int64 `json:"left,omitempty"`
}

func (p page) token() string {
	data, _ := json.Marshal(p) // Strings and integers always encode.
	return base64.RawURLEncoding.EncodeToString(data)
}

func parseToken(token, namespace string) (page, error) {
	var p page
	data, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || json.Unmarshal(data, &p) != nil || p.Revision < 0 || p.From.Name == "" ||
		namespace != "" && p.From.Namespace != namespace {
		return p, badRequest("the continue token is not one that this list returned; list again without it")
	}
	return p, nil
}

// plan applies the rules for resourceVersion, resourceVersionMatch, limit and continue. It returns the
// page, the oldest revision that will do, and the limit, which is 0 if there is none.
func plan(options *internalversion.ListOptions, namespace string) (p page, atLeast, limit int64, err error) {
	if atLeast, err = parseRevision(options.ResourceVersion); err != nil {
		return p, 0, 0, err
	}
	limit = max(options.Limit, 0)
	switch {
	case options.Continue != "" && atLeast != 0:
		return p, 0, 0, badRequest("specifying resource version is not allowed when using continue: the token has its own")
	case options.Continue != "":
		p, err = parseToken(options.Continue, namespace)
		return p, p.Revision, limit, err
	case options.ResourceVersion == "0":
		// Informers ask like this, and expect everything at once.
		limit = 0
	case options.ResourceVersionMatch == metav1.ResourceVersionMatchExact, options.ResourceVersionMatch == "" && limit > 0:
		p.Revision = atLeast
	}
	return p, atLeast, limit, nil
}

func (s *Service) list(ctx context.Context, r *Request) (*render.List, error) {
	options, selector, err := r.listOptions()
	if err != nil {
		return nil, err
	}
	p, atLeast, limit, err := plan(options, r.Namespace)
	if err != nil {
		return nil, err
	}
	if r.Past != nil {
		return s.listPast(ctx, options, selector, p, limit)
	}
	if err := s.fence(ctx, r); err != nil {
		return nil, err
	}
	view, err := s.reach(ctx, r, atLeast)
	if err == nil {
		err = r.checkTenancy(view, p.Revision)
	}
	if err != nil {
		return nil, err
	}
	collection := view.Collection(r.scope())
	if p.Revision == 0 {
		p.Revision = view.Revision
	} else if recent, err := s.checkReach(ctx, selector, p.Revision); err != nil {
		return nil, expired(err, p)
	} else if !recent {
		list, err := s.listRecalled(ctx, selector, p, limit)
		return list, expired(err, p)
	} else if collection, err = s.Store.At(ctx, r.scope(), p.Revision); err != nil {
		return nil, expired(err, p)
	}
	return selector.page(ctx, collection, p, limit)
}

// mostHeld is how many objects a list remembers. A longer one goes through its collection again as it is sent, so that
// what a slow client holds does not grow with the collection.
const mostHeld = 1024

// page returns a part of what the selector selects in a collection, which is at the page's revision.
func (s *selector) page(ctx context.Context, collection state.Collection, p page, limit int64) (_ *render.List, err error) {
	r := s.request
	list := &render.List{Meta: metav1.ListMeta{ResourceVersion: strconv.FormatInt(p.Revision, 10)}}
	next := page{Revision: p.Revision}
	var held []*state.Object
	var found int64
	for obj := range s.scanConverted(ctx, collection, p.From, &err) {
		if limit == 0 || found < limit {
			// What a converter has made is nowhere else.
			if found++; found <= mostHeld || r.converts() {
				held = append(held, obj)
			} else if limit == 0 {
				break
			}
			continue
		}
		if next.From.Name == "" {
			next.From = position{obj.Namespace, obj.Name}
		}
		if !s.selectsAll() {
			break
		}
		if p.Left > limit {
			next.Left = p.Left - limit
			break
		}
		next.Left++
	}
	if err != nil {
		return nil, err
	}
	if next.From.Name != "" {
		list.Meta.Continue = next.token()
	}
	if next.Left > 0 {
		list.Meta.RemainingItemCount = &next.Left
	}
	if list.Items = slices.Values(held); found > int64(len(held)) {
		list.Items = first(limit, s.scan(collection, p.From))
	}
	return list, r.convertAll(ctx, held)
}

// first yields so many of the objects, or all for a limit of 0.
func first(limit int64, objects iter.Seq[*state.Object]) iter.Seq[*state.Object] {
	if limit == 0 {
		return objects
	}
	return func(yield func(*state.Object) bool) {
		left := limit
		for obj := range objects {
			if left--; !yield(obj) || left == 0 {
				return
			}
		}
	}
}

// expired offers a client whose pages have run out of date a way to go on without a common revision.
func expired(err error, p page) error {
	if !errors.Is(err, storage.ErrCompacted) || p.From.Name == "" {
		return err
	}
	gone := apierrors.NewResourceExpired("the continue token is too old for a consistent list; list again without it, " +
		"or go on with the token in this answer, which shows the remaining objects as they are now")
	gone.ErrStatus.Continue = page{From: p.From}.token()
	return gone
}
