package controller

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// UserAgent also names the controllers in managedFields.
	UserAgent = "keelson-controller"

	plainJSON        = "application/json"
	metadataJSON     = plainJSON + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	metadataListJSON = plainJSON + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

	// pageSize bounds how many objects of a list are in memory at once.
	pageSize = "500"
	// requestTimeout bounds every request but a watch.
	requestTimeout = time.Minute
)

// Client sends HTTP requests straight to a server's handler, which saves the sockets, the TLS and a change
// of goroutine for each. To reach a server elsewhere, the handler is a reverse proxy.
type Client struct {
	server http.Handler
	// prefix leads to a workspace.
	prefix string
}

// Get reads an object.
func (c *Client) Get(ctx context.Context, path string, into any) error {
	return c.do(ctx, request{method: http.MethodGet, path: path, accept: plainJSON}, into)
}

// GetMeta reads the metadata of an object.
func (c *Client) GetMeta(ctx context.Context, path string) (*Meta, error) {
	var obj partial
	return &obj.Meta, c.do(ctx, request{method: http.MethodGet, path: path, accept: metadataJSON}, &obj)
}

// Create adds an object to the collection at path.
func (c *Client) Create(ctx context.Context, path string, obj any) error {
	return c.do(ctx, request{method: http.MethodPost, path: path, accept: metadataJSON, body: obj}, nil)
}

// Update replaces an object, if it still has obj's resourceVersion, and reads the result into obj.
func (c *Client) Update(ctx context.Context, path string, obj any) error {
	return c.do(ctx, request{method: http.MethodPut, path: path, accept: plainJSON, body: obj}, obj)
}

// SetMeta replaces one field of an object's metadata, if the object is still as it was seen.
func (c *Client) SetMeta(ctx context.Context, path string, seen *Meta, field string, value any) error {
	patch := map[string]any{"metadata": map[string]any{"uid": seen.UID, "resourceVersion": seen.ResourceVersion, field: value}}
	return c.patch(ctx, path, types.MergePatchType, patch)
}

// SetStatus replaces an object's status, if the object still has this resourceVersion.
func (c *Client) SetStatus(ctx context.Context, path, version string, status any) error {
	patch := []map[string]any{
		{"op": "replace", "path": "/metadata/resourceVersion", "value": version},
		{"op": "add", "path": "/status", "value": status},
	}
	return c.patch(ctx, path+"/status", types.JSONPatchType, patch)
}

func (c *Client) patch(ctx context.Context, path string, how types.PatchType, patch any) error {
	return c.do(ctx, request{method: http.MethodPatch, path: path, accept: metadataJSON, body: patch, patch: how}, nil)
}

// Delete deletes an object, if it is still as it was seen. Without a resourceVersion, any version of it will do.
func (c *Client) Delete(ctx context.Context, path string, seen *Meta, policy metav1.DeletionPropagation) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &seen.UID}}
	if policy != "" {
		options.PropagationPolicy = &policy
	}
	if seen.ResourceVersion != "" {
		options.Preconditions.ResourceVersion = &seen.ResourceVersion
	}
	return c.do(ctx, request{method: http.MethodDelete, path: path, accept: plainJSON, body: options}, nil)
}

// List visits the objects of a collection, all as of one moment during the call.
func List[T any](ctx context.Context, c *Client, path string, visit func(*T)) error {
	return list(ctx, c, path, plainJSON, visit)
}

// ListMeta is List for metadata alone.
func (c *Client) ListMeta(ctx context.Context, path string, visit func(*Meta)) error {
	return list(ctx, c, path, metadataListJSON, func(obj *partial) { visit(&obj.Meta) })
}

func list[T any](ctx context.Context, c *Client, path, accept string, visit func(*T)) error {
	for query := "?limit=" + pageSize; ; {
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []*T            `json:"items"`
		}
		if err := c.do(ctx, request{method: http.MethodGet, path: path + query, accept: accept}, &page); err != nil {
			return err
		}
		for _, item := range page.Items {
			visit(item)
		}
		if page.Metadata.Continue == "" {
			return nil
		}
		query = "?limit=" + pageSize + "&continue=" + url.QueryEscape(page.Metadata.Continue)
	}
}

// IgnoreNotFound returns nil for an error that says that something is not there.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// IsFull reports whether a write was refused for want of room. A deletion must not wait for such a write.
func IsFull(err error) bool {
	return apierrors.ReasonForError(err) == "InsufficientStorage" || apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

// IgnoreRace also passes over a write that lost to another, whose event brings a new pass.
func IgnoreRace(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return IgnoreNotFound(err)
}

type request struct {
	method, path, accept string
	// unless is an ETag.
	unless string
	body   any
	// patch is the type of a body that is no object.
	patch types.PatchType
}

// do sends a request, and decodes the answer if there is something to decode it into.
func (c *Client) do(ctx context.Context, r request, into any) error {
	if into == nil {
		_, err := c.fetch(ctx, r, io.Discard)
		return err
	}
	var body bytes.Buffer
	if _, err := c.fetch(ctx, r, &body); err != nil {
		return err
	}
	// Decoding would write into the slices that the value has, which its caller may share.
	reflect.ValueOf(into).Elem().SetZero()
	return decode(body.Bytes(), into)
}

// decode does not look for repeated names: that takes time, and the server sends none.
func decode(data []byte, into any) error {
	return json.Unmarshal(data, into, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// fetch is send with a time limit.
func (c *Client) fetch(ctx context.Context, r request, body io.Writer) (*response, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return c.send(ctx, r, body)
}

// send returns once the server has written its whole answer to body. A refusal is an API status.
func (c *Client) send(ctx context.Context, r request, body io.Writer) (*response, error) {
	r.path = c.prefix + r.path
	sent, err := r.build(ctx)
	if err != nil {
		return nil, err
	}
	w := &response{header: http.Header{}, code: http.StatusOK, body: body}
	if err = c.serve(w, sent); err == nil && w.code >= http.StatusBadRequest {
		err = statusError(w.code, w.refusal)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", r.method, sent.URL.Path, err)
	}
	return w, nil
}

func (r request) build(ctx context.Context) (*http.Request, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	header := http.Header{"Accept": {r.accept}, "User-Agent": {UserAgent}}
	if r.unless != "" {
		header.Set("If-None-Match", r.unless)
	}
	var data []byte
	if r.body != nil {
		var err error
		if data, err = jsonv1.Marshal(r.body); err != nil {
			return nil, err
		}
		header.Set("Content-Type", cmp.Or(string(r.patch), plainJSON))
	}
	built, err := http.NewRequestWithContext(ctx, r.method, r.path, bytes.NewReader(data))
	if err == nil {
		built.Header = header
	}
	return built, err
}

// serve does for the handler what an http.Server would: it takes the panic that breaks an answer off.
func (c *Client) serve(w http.ResponseWriter, r *http.Request) (err error) {
	defer func() {
		cause := recover()
		if aborted, _ := cause.(error); errors.Is(aborted, http.ErrAbortHandler) {
			err = io.ErrUnexpectedEOF
		} else if cause != nil {
			panic(cause)
		}
	}()
	c.server.ServeHTTP(w, r)
	return nil
}

func statusError(code int, body []byte) error {
	var status metav1.Status
	if decode(body, &status) != nil || status.Code == 0 {
		status = metav1.Status{Code: int32(code), Message: fmt.Sprintf("%s: %.200s", http.StatusText(code), body)}
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// response is the http.ResponseWriter of one request.
type response struct {
	header  http.Header
	code    int
	body    io.Writer
	refusal []byte
}

func (w *response) Header() http.Header { return w.header }

func (w *response) WriteHeader(code int) { w.code = code }

func (w *response) Write(data []byte) (int, error) {
	if w.code >= http.StatusBadRequest {
		w.refusal = append(w.refusal, data...)
		return len(data), nil
	}
	return w.body.Write(data)
}

func (w *response) Flush() {
	if body, ok := w.body.(http.Flusher); ok {
		body.Flush()
	}
}

// SetWriteDeadline has nothing to do, since no write waits for a peer.
func (w *response) SetWriteDeadline(time.Time) error { return nil }
