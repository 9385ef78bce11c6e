// Package openapi serves the OpenAPI v2 and v3 documents of a set of kinds. It writes the paths, and takes the
// definitions from package schema.
//
// A document is built when it is first asked for, and only its compressed bytes are kept. What has been built
// is known by a hash of what it was built of, and so serves on when other kinds change.
package openapi

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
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
	version string
	kept    *kept
	byPath  func() map[string]*document

	kinds   []*kind.Kind
	foreign []Foreign
	merged  merged
}

type document struct {
	// hash is taken from what the document is built of, so that listing the documents builds none.
	hash string
	// forms has JSON first.
	forms []form
}

// form is a document in one media type.
type form struct {
	media  string
	chunks func() ([]chunk, error)
}

// New returns the documents for kinds, which must not change afterwards. version is that of the API.
func New(kinds []*kind.Kind, version string) *Documents {
	return (&Documents{version: version, kept: &kept{}}).For(kinds)
}

// For returns the documents for other kinds. They share with d what has been built for the kinds that both have.
func (d *Documents) For(kinds []*kind.Kind) *Documents {
	next := &Documents{version: d.version, kept: d.kept, kinds: kinds}
	next.byPath = sync.OnceValue(func() map[string]*document { return next.list(kinds) })
	return next
}

func (d *Documents) list(kinds []*kind.Kind) map[string]*document {
	var visible []*kind.Kind
	groups, hashes, seed := map[string][]*kind.Kind{}, map[*kind.Kind]string{}, fmt.Sprint(schema.Digest(), d.version)
	for _, k := range kinds {
		if !k.Hidden {
			visible, groups[prefix(k)], hashes[k] = append(visible, k), append(groups[prefix(k)], k), fingerprint(seed, k)
		}
	}
	documents, index := map[string]*document{}, object{}
	for path, group := range groups {
		hash := hashOf(group, hashes)
		index[path[1:]] = object{"serverRelativeURL": pathV3 + path + "?hash=" + hash}
		render := func() (object, error) { return renderV3(group, d.version) }
		documents[pathV3+path] = &document{hash, []form{
			d.form(hash, mediaJSON, render, encodeJSON), d.form(hash, mediaProtobufV3, render, encodeProtobufV3),
		}}
	}
	hash := d.listForeign(index, hashOf(visible, hashes))
	var foreign []piece
	if slices.ContainsFunc(d.foreign, func(f Foreign) bool { return f.v2 != nil }) {
		foreign = []piece{{hash, func() (object, error) { return renderForeignV2(d.foreign, visible, d.version) }}}
	}
	v2 := newV2(visible, hashes, d.version, d.kept, foreign...)
	documents[pathV2] = &document{hash, []form{{mediaJSON, v2.json}, {mediaProtobufV2, v2.protobuf}}}
	listing := func() (object, error) { return object{"paths": index}, nil }
	documents[pathV3] = &document{hash, []form{d.form(pathV3+hash, mediaJSON, listing, encodeJSON)}}
	return documents
}

// fingerprint changes with anything that the documents say about a kind.
func fingerprint(seed string, k *kind.Kind) string {
	hash := sha256.New()
	fmt.Fprintln(hash, seed, k.GroupVersionKind())
	if k.Definition != nil {
		fmt.Fprintln(hash, k.Definition.Edition)
	}
	all := operations([]*kind.Kind{k})
	for _, op := range all {
		fmt.Fprintln(hash, op.path, op.id, op.subject.definition, op.answer)
	}
	own, _ := reflected(schema.V3, all)
	fmt.Fprintln(hash, own)
	return string(hash.Sum(nil))
}

func hashOf(kinds []*kind.Kind, fingerprints map[*kind.Kind]string) string {
	hash := sha256.New()
	for _, k := range kinds {
		fmt.Fprint(hash, fingerprints[k])
	}
	return fmt.Sprintf("%X", hash.Sum(nil))
}

func (d *Documents) form(hash, media string, render func() (object, error), encode func(io.Writer, object) error) form {
	return form{media, func() ([]chunk, error) {
		return d.kept.document(media+hash, func() ([]chunk, error) { return whole(render, encode) })
	}}
}

// whole builds a document as one chunk.
func whole(render func() (object, error), encode func(io.Writer, object) error) ([]chunk, error) {
	doc, err := render()
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if err := encode(&text, doc); err != nil {
		return nil, err
	}
	return []chunk{newChunk(text.Bytes())}, nil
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
func (f form) write(w http.ResponseWriter, compressed bool) error {
	chunks, err := f.chunks()
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", f.media)
	if !compressed {
		_, _ = io.Copy(w, plain(chunks)) // The client has gone, if this fails.
		return nil
	}
	parts, size := gzipped(chunks), 0
	for _, part := range parts {
		size += len(part)
	}
	w.Header().Set("Content-Encoding", "gzip")
	w.Header().Set("Content-Length", strconv.Itoa(size))
	for _, part := range parts {
		_, _ = w.Write(part)
	}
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
