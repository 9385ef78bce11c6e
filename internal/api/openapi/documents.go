// Package openapi serves the OpenAPI v2 and v3 documents of a set of kinds. It writes the paths, and takes the
// definitions from package schema.
//
// A document is built when it is first asked for, and only its compressed bytes are kept.
package openapi

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/munnerz/goautoneg"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/api/schema"
	"github.com/keelson-io/keelson/kind"
)

const (
	pathV2 = "/openapi/v2"
	pathV3 = "/openapi/v3"

	mediaJSON = "application/json"
	// Clients also ask for these two with "@v1.0", which is not a valid media type.
	mediaProtobufV2 = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
	mediaProtobufV3 = "application/com.github.proto-openapi.spec.v3.v1.0+protobuf"
)

// Documents answers requests for /openapi/v2, /openapi/v3 and the documents that the latter lists.
type Documents struct {
	byPath func() map[string]*document
}

type document struct {
	// hash is taken from what the document is built of, so that listing the documents builds none.
	hash string
	// forms has JSON first.
	forms []form
}

// form is a document in one media type.
type form struct {
	media   string
	gzipped func() ([]byte, error)
}

// New returns the documents for kinds, which must not change afterwards. version is that of the API.
func New(kinds []*kind.Kind, version string) *Documents {
	return &Documents{byPath: sync.OnceValue(func() map[string]*document { return listDocuments(kinds, version) })}
}

func listDocuments(kinds []*kind.Kind, version string) map[string]*document {
	var visible []*kind.Kind
	groups := map[string][]*kind.Kind{}
	for _, k := range kinds {
		if !k.Hidden {
			visible = append(visible, k)
			groups[prefix(k)] = append(groups[prefix(k)], k)
		}
	}
	documents, index := map[string]*document{}, object{}
	seed, whole := fmt.Sprint(schema.Digest(), version), sha256.New()
	for _, k := range visible {
		path, group := pathV3+prefix(k), groups[prefix(k)]
		if documents[path] != nil {
			continue
		}
		hash := fingerprint(seed, group)
		fmt.Fprintln(whole, hash)
		index[prefix(k)[1:]] = object{"serverRelativeURL": path + "?hash=" + hash}
		v3 := func() (object, error) { return renderV3(group, version) }
		forms := []form{newForm(mediaJSON, v3, encodeJSON), newForm(mediaProtobufV3, v3, encodeProtobufV3)}
		documents[path] = &document{hash, forms}
	}
	hash := fmt.Sprintf("%X", whole.Sum(nil))
	v2 := func() (object, error) { return renderV2(visible, version) }
	forms := []form{newForm(mediaJSON, v2, encodeJSON), newForm(mediaProtobufV2, v2, encodeProtobufV2)}
	documents[pathV2] = &document{hash, forms}
	listing := func() (object, error) { return object{"paths": index}, nil }
	documents[pathV3] = &document{hash, []form{newForm(mediaJSON, listing, encodeJSON)}}
	return documents
}

func fingerprint(seed string, kinds []*kind.Kind) string {
	hash := sha256.New()
	fmt.Fprintln(hash, seed)
	for _, k := range kinds {
		if k.Definition != nil {
			fmt.Fprintln(hash, k.Definition.Edition)
		}
	}
	for _, op := range operations(kinds) {
		fmt.Fprintln(hash, op.path, op.id, op.subject.definition, op.answer)
	}
	return fmt.Sprintf("%X", hash.Sum(nil))
}

func newForm(media string, render func() (object, error), encode func(io.Writer, object) error) form {
	return form{media, sync.OnceValues(func() ([]byte, error) {
		doc, err := render()
		if err != nil {
			return nil, err
		}
		var packed bytes.Buffer
		// The level is valid. Higher ones take several times as long to save a sixth.
		w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
		err = errors.Join(encode(w, doc), w.Close())
		return bytes.Clone(packed.Bytes()), err
	})}
}

// ServeHTTP reads the document's name from the request's path, which must start with /openapi.
func (d *Documents) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	doc := d.byPath()[strings.TrimSuffix(r.URL.Path, "/")]
	if doc == nil {
		fail(w, http.StatusNotFound, metav1.StatusReasonNotFound, "there is no such OpenAPI document; "+pathV3+" lists them")
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		fail(w, http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, "OpenAPI documents can only be read")
		return
	}
	chosen, ok := doc.negotiate(r.Header.Get("Accept"))
	if !ok {
		fail(w, http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable, "no such form is served; ask for "+mediaJSON)
		return
	}
	header := w.Header()
	switch r.URL.Query().Get("hash") {
	case "":
	case doc.hash:
		header.Set("Cache-Control", "private, max-age=31536000, immutable")
	default:
		// The location is relative, so that it keeps whatever prefix the client reached this server by.
		header.Set("Location", "?hash="+doc.hash)
		w.WriteHeader(http.StatusMovedPermanently)
		return
	}
	tag := strconv.Quote(doc.hash)
	header.Set("Etag", tag)
	header.Set("Vary", "Accept, Accept-Encoding")
	if strings.Contains(r.Header.Get("If-None-Match"), tag) {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	if err := chosen.write(w, acceptsGzip(r.Header.Get("Accept-Encoding"))); err != nil {
		header.Del("Cache-Control")
		header.Del("Etag")
		fail(w, http.StatusInternalServerError, metav1.StatusReasonInternalError, "build the OpenAPI document: "+err.Error())
	}
}

func (d *document) negotiate(accept string) (form, bool) {
	if accept == "" {
		return d.forms[0], true
	}
	for _, clause := range goautoneg.ParseAccept(strings.ReplaceAll(accept, "@", ".")) {
		for _, f := range d.forms {
			media := clause.Type + "/" + clause.SubType
			if clause.Q > 0 && (media == f.media || media == "*/*" || media == "application/*") {
				return f, true
			}
		}
	}
	return form{}, false
}

func acceptsGzip(header string) bool {
	for clause := range strings.SplitSeq(strings.ReplaceAll(header, " ", ""), ",") {
		if name, quality, _ := strings.Cut(clause, ";q="); name == "gzip" {
			q, err := strconv.ParseFloat(quality, 64)
			return err != nil || q > 0
		}
	}
	return false
}

// write fails only before it has sent anything.
func (f form) write(w http.ResponseWriter, gzipped bool) error {
	packed, err := f.gzipped()
	if err != nil {
		return err
	}
	var body io.Reader = bytes.NewReader(packed)
	if gzipped {
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Content-Length", strconv.Itoa(len(packed)))
	} else if body, err = gzip.NewReader(body); err != nil {
		return err
	}
	w.Header().Set("Content-Type", f.media)
	_, _ = io.Copy(w, body) // The client has gone, if this fails.
	return nil
}

func fail(w http.ResponseWriter, code int, reason metav1.StatusReason, message string) {
	w.Header().Set("Content-Type", mediaJSON)
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: reason, Message: message,
	})
}
