package history

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/change"
	"github.com/keelson-io/keelson/internal/client"
)

// Selection is what a command is about. Without a Namespace it covers all of them.
type Selection struct {
	client.Target
	Namespace string
}

// query returns the parameters that name the selection to the history API.
func (s Selection) query(ctx context.Context, api *client.Client) (url.Values, error) {
	if strings.Contains(api.URL(), "/at/") {
		return nil, ErrPastKubeconfig
	}
	query := url.Values{"namespace": {s.Namespace}, "name": {s.Name}}
	if s.Resource == "" {
		return query, nil
	}
	served, err := api.Discover(ctx)
	if err != nil {
		return nil, err
	}
	r, err := served.Resolve(s.Resource)
	if err != nil {
		if !strings.Contains(s.Resource, ".") {
			return nil, fmt.Errorf("%w. For a kind that has been removed, write PLURAL.GROUP", err)
		}
		// The server knows the kinds that it once had, and whether they had namespaces.
		query.Set("resource", strings.ToLower(s.Resource))
		return query, nil
	}
	if query.Set("resource", r.String()); !r.Namespaced {
		query.Del("namespace")
	}
	return query, nil
}

// ErrPastKubeconfig refuses a server address under /at/.
var ErrPastKubeconfig = errors.New("the kubeconfig is one for the past; use one for the present")

// Query selects changes.
type Query struct {
	Selection
	Since, Until Moment
	// Recent stands in for a Since that is not given, as far as the past is kept.
	Recent time.Duration
	User   string
	// Objects asks for the whole objects on both sides of each change.
	Objects bool
	Follow  bool
}

// Changes visits the pages of an answer in order. With Follow it goes on until ctx ends, and outlasts a restart of the server.
func Changes(ctx context.Context, api *client.Client, q Query, visit func(*change.List) error) error {
	query, err := q.query(ctx, api)
	if err != nil {
		return err
	}
	query["since"], query["until"], query["user"] = []string{string(q.Since)}, []string{string(q.Until)}, []string{q.User}
	query["objects"], query["follow"] = []string{fmt.Sprint(q.Objects)}, []string{fmt.Sprint(q.Follow)}
	if q.Since == "" && q.Recent > 0 {
		query.Set("recent", q.Recent.String())
	}
	for name, values := range query {
		if slices.Contains(values, "") {
			delete(query, name)
		}
	}
	for {
		var page change.List
		err := api.Get(ctx, change.HistoryPath+"?"+query.Encode(), &page)
		_, answered := errors.AsType[*apierrors.StatusError](err)
		if err != nil && q.Follow && query.Has("continue") && (!answered || client.IsBusy(err)) {
			select {
			case <-time.After(time.Second):
				continue
			case <-ctx.Done():
				return nil
			}
		}
		if err != nil {
			return api.ExplainRoute(err)
		}
		if err := visit(&page); err != nil || page.Metadata.Continue == "" {
			return err
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// Purge erases the past of one object, if confirm lets it.
func Purge(ctx context.Context, api *client.Client, s Selection, confirm func(object string) error) (*change.Purged, error) {
	query, err := s.query(ctx, api)
	if err != nil {
		return nil, err
	}
	var answer change.Purged
	send := func(suffix string) error {
		// The store may have to rewrite its files.
		ctx, cancel := context.WithTimeout(ctx, time.Hour)
		defer cancel()
		return api.ExplainRoute(api.Send(ctx, http.MethodPost, change.PurgePath+"?"+query.Encode()+suffix, nil, &answer))
	}
	if err := send("&dryRun=All"); err != nil {
		return nil, err
	}
	if err := confirm(describe(answer.Resource, answer.Namespace, answer.Name)); err != nil {
		return nil, err
	}
	return &answer, send("")
}
