package bulk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/httpapi"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/kind"
)

const (
	// maxImportBytes is the most that the store takes. An object can grow above the limit of one ordinary request.
	maxImportBytes = 8 << 20
	importTimeout  = time.Minute
	// importManager owns the fields of the objects that come without a uid.
	importManager = "keelson-import"
)

// receipt is the answer to the import of one object.
type receipt struct {
	// Outcome is "created", "replaced" or "present" for a POST, and "linked" for a PATCH.
	Outcome string `json:"outcome"`
	// UID and Terminating describe the object that the server now has.
	UID         types.UID `json:"uid"`
	Terminating bool      `json:"terminating,omitempty"`
	Warnings    []string  `json:"warnings,omitempty"`
}

type importer struct{ service *rest.Service }

// serve takes one object in JSON: a POST stores it, and a PATCH adds its owner references and its deletion.
func (i importer) serve(w http.ResponseWriter, r *http.Request, c httpapi.Caller) error {
	ctx, cancel := context.WithTimeout(r.Context(), importTimeout)
	defer cancel()
	if err := requireAdministrator(ctx, i.service, c, "an import"); err != nil {
		return err
	}
	overwrite := r.URL.RawQuery == "overwrite=true"
	if r.URL.RawQuery != "" && !overwrite {
		return apierrors.NewBadRequest("the only query that an import takes is overwrite=true")
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxImportBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d bytes; send a smaller object", maxImportBytes))
	} else if err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("the body did not arrive whole: %v", err))
	}
	var given metav1.PartialObjectMetadata
	if err := kjson.UnmarshalCaseSensitivePreserveInts(body, &given); err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("the type or metadata cannot be read from the JSON: %v", err))
	}
	request, err := i.requestFor(ctx, &given, c)
	if err != nil {
		return err
	}

	httpapi.Concerns(w, request)
	var answer rest.Answer
	done := receipt{Outcome: "linked"}
	if request.Body = body; r.Method == http.MethodPatch {
		answer, err = i.service.Link(ctx, request, &given.ObjectMeta)
	} else {
		answer, err = i.service.Import(ctx, request, overwrite)
		done.Outcome = map[int]string{http.StatusCreated: "created", http.StatusOK: "replaced", http.StatusNotModified: "present"}[answer.Code]
	}
	if err != nil {
		return err
	}
	obj := answer.Value.(kind.Object)
	done.UID, done.Terminating, done.Warnings = obj.GetUID(), obj.GetDeletionTimestamp() != nil, request.Warnings
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(done)
}

// requestFor finds the endpoint of an object. Only the stored kinds of the API have one.
func (i importer) requestFor(ctx context.Context, given *metav1.PartialObjectMetadata, c httpapi.Caller) (*rest.Request, error) {
	served, gvk := i.service.Reader(c.Workspace).Catalog.Served(), given.GroupVersionKind()
	at := slices.IndexFunc(served, func(e *catalog.Endpoint) bool { return e.Kind.GroupVersionKind() == gvk && e.Serves("list") })
	if at < 0 {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("this server stores no kind %q in %q; if it is a custom kind, import its definition too",
			given.Kind, given.APIVersion))
	}
	e := served[at]
	switch {
	case given.Name == "":
		return nil, apierrors.NewBadRequest("the object has no metadata.name")
	case e.Kind.Namespaced && given.Namespace == "":
		return nil, apierrors.NewBadRequest("the object has no metadata.namespace")
	case !e.Kind.Namespaced:
		given.Namespace = ""
	}
	return &rest.Request{
		Workspace: c.Workspace, Endpoint: e, Verb: "import", Namespace: given.Namespace, Name: given.Name, User: c.User,
		Query: url.Values{"fieldManager": {importManager}},
	}, i.service.Store.SyncFor(ctx, e.Resource)
}
