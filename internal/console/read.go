package console

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/change"
	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/graph"
	"github.com/keelson-io/keelson/internal/history"
)

// reader passes on what the page needs, and nothing that has an effect: a GET can also run a command in a Pod, or reach
// a Service, but only through a subresource.
func (c *Console) reader(transport http.RoundTripper) http.Handler {
	readable := regexp.MustCompile(`^(/clusters/[^/]+)?(/at/[^/]+)?(/apis?|/keelson/v1/(history|usage/storage)|/api/v1/nodes/-/report|` +
		`/(api/v1|apis/[^/]+/[^/]+)(/namespaces/[^/]+)?/[^/]+(/[^/]+)?)$`)
	proxy := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: 50 * time.Millisecond, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(c.server)
			r.Out.Header = http.Header{"Accept": r.In.Header["Accept"]}
		},
		ModifyResponse: func(answer *http.Response) error {
			// An aggregated server may answer anything, and none of it is to act in this origin.
			answer.Header = http.Header{"Content-Type": {"text/plain; charset=utf-8"}}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			refuse(w, http.StatusBadGateway, "the server does not answer: "+err.Error())
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !readable.MatchString(r.URL.Path) {
			refuse(w, http.StatusForbidden, "the console reads only objects and their past")
			return
		}
		proxy.ServeHTTP(w, r)
	})
}

// answering sends what a function returns as JSON.
func answering(work func(*http.Request) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, err := work(r)
		if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
			refuse(w, int(refusal.ErrStatus.Code), err.Error())
		} else if err != nil {
			refuse(w, http.StatusBadGateway, err.Error())
		} else {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(answer)
		}
	})
}

// within returns a client for the workspace and the moment that a query names.
func (c *Console) within(query url.Values) *client.Client {
	api := c.api
	if workspace := query.Get("workspace"); workspace != "" {
		api = api.Under("/clusters/" + url.PathEscape(workspace))
	}
	if at := query.Get("at"); at != "" {
		api = api.Under("/at/" + url.PathEscape(at))
	}
	return api
}

// graph is that of "keelson describe", and small enough to draw.
func (c *Console) graph(r *http.Request) (any, error) {
	query := r.URL.Query()
	options := graph.Options{Resource: query.Get("resource"), Namespace: query.Get("namespace"), Name: query.Get("name"), Depth: 6, Limit: 80}
	return graph.Build(r.Context(), c.within(query), options)
}

// diff returns the text that "keelson history -p" has for one change, which the query names by its revision, if it has
// one, and its recorded time. Secrets' values are left out.
func (c *Console) diff(r *http.Request) (any, error) {
	query := r.URL.Query()
	asked := url.Values{"resource": query["resource"], "namespace": query["namespace"], "name": query["name"], "objects": {"true"}}
	if revision, err := strconv.ParseInt(query.Get("revision"), 10, 64); err == nil {
		asked.Set("since", fmt.Sprint(revision-1))
		asked.Set("until", fmt.Sprint(revision))
	} else if recorded, err := time.Parse(time.RFC3339Nano, query.Get("recorded")); err == nil {
		asked.Set("since", recorded.Add(-time.Microsecond).Format(time.RFC3339Nano))
		asked.Set("until", recorded.Format(time.RFC3339Nano))
	} else {
		return nil, apierrors.NewBadRequest("name the change by revision or recorded")
	}
	var changes change.List
	if err := c.within(query).Get(r.Context(), change.HistoryPath+"?"+asked.Encode(), &changes); err != nil {
		return nil, err
	}
	var text bytes.Buffer
	for i := range changes.Items {
		if err := (&history.Printer{To: &text}).Diff(&changes.Items[i].Difference); err != nil {
			return nil, err
		}
	}
	return text.String(), nil
}
