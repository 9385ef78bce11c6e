// Package render writes answers in the format that a client asks for: JSON, YAML or protobuf, of whole
// objects, their metadata, or a table. Wherever it can it copies bytes that exist already.
package render

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/kind"
)

// The shapes that objects can be shown in, by their names in an Accept header.
const (
	asObject       = ""
	asTable        = "Table"
	asMetadata     = "PartialObjectMetadata"
	asMetadataList = "PartialObjectMetadataList"
)

// Format is how one answer is written. The zero Format is compact JSON of whole objects.
type Format struct {
	Encoding codec.Encoding
	// As is the type that the client wants in place of the endpoint's own, if any.
	As schema.GroupVersionKind
	// Pretty indents JSON.
	Pretty bool
	// Include says what table rows carry besides their cells. The default is the object's metadata.
	Include metav1.IncludeObjectPolicy
}

// MetadataOnly reports whether the format shows nothing of an object but its metadata.
func (f Format) MetadataOnly() bool { return f.As.Kind == asMetadata || f.As.Kind == asMetadataList }

// Negotiate picks the format that an Accept header likes best among those that offered allows.
func Negotiate(accept string, offered func(Format) bool) (Format, error) {
	if accept == "" {
		return Format{}, nil
	}
	var best Format
	bestRank := rank{}
	for clause := range strings.SplitSeq(accept, ",") {
		if f, r, known := parseClause(clause); known && r.beats(bestRank) && offered(f) {
			best, bestRank = f, r
		}
	}
	if bestRank.quality == 0 {
		return Format{}, notAcceptable("none of the media types in the Accept header is served here; ask for application/json")
	}
	return best, nil
}

// rank orders the clauses of an Accept header. Among equals the first wins.
type rank struct {
	quality  float64
	specific int
}

func (r rank) beats(other rank) bool {
	return cmp.Or(cmp.Compare(r.quality, other.quality), cmp.Compare(r.specific, other.specific)) > 0
}

func parseClause(clause string) (f Format, r rank, known bool) {
	mediaType, parameters, _ := strings.Cut(clause, ";")
	r.quality = 1
	switch mediaType = strings.ToLower(strings.TrimSpace(mediaType)); mediaType {
	case "*/*", "*":
		known = true
	case "application/*":
		known, r.specific = true, 1
	default:
		f.Encoding, known = codec.EncodingOf(mediaType)
		r.specific = 2
	}
	for parameter := range strings.SplitSeq(parameters, ";") {
		name, value, _ := strings.Cut(parameter, "=")
		switch value = strings.TrimSpace(value); strings.TrimSpace(name) {
		case "q":
			r.quality, _ = strconv.ParseFloat(value, 64)
		case "as":
			f.As.Kind = value
		case "g":
			f.As.Group = value
		case "v":
			f.As.Version = value
		case "pretty":
			f.Pretty = value == "1"
		case "stream":
			known = known && value == "watch"
		}
	}
	return f, r, known && r.quality > 0
}

// ForObjects offers the formats of stored objects and their lists. A table has no protobuf form.
func ForObjects(f Format) bool {
	if f.As.Empty() {
		return true
	}
	if f.As.Group != metav1.GroupName || !slices.Contains([]string{"v1", "v1beta1"}, f.As.Version) {
		return false
	}
	return f.As.Kind == asMetadata || f.As.Kind == asMetadataList || f.As.Kind == asTable && f.Encoding != codec.Protobuf
}

// For offers the formats in which objects of a kind can be shown, in a watch or otherwise.
func For(k *kind.Kind, watch bool) func(Format) bool {
	return func(f Format) bool {
		lacksProtobuf := k.JSONOnly && f.As.Empty()
		return ForObjects(f) && (f.Encoding != codec.YAML || !watch) && (f.Encoding != codec.Protobuf || !lacksProtobuf)
	}
}

// Check refuses a format that does not fit an answer, which is a list or a single object.
func (f Format) Check(list bool) error {
	switch {
	case list && f.As.Kind == asMetadata:
		return notAcceptable("the answer is a list; ask for it as " + asMetadataList)
	case !list && f.As.Kind == asMetadataList:
		return notAcceptable("the answer is a single object; ask for it as " + asMetadata)
	case f.As.Kind != asTable:
		return nil
	}
	switch f.Include {
	case "", metav1.IncludeMetadata, metav1.IncludeNone, metav1.IncludeObject:
		return nil
	}
	return apierrors.NewBadRequest("includeObject must be Metadata, Object or None, not " + strconv.Quote(string(f.Include)))
}

// ContentType returns the header for an answer in this format.
func (f Format) ContentType() string { return f.Encoding.MediaType() }

// metadataType returns the type that stands for one object's metadata in this format.
func (f Format) metadataType() schema.GroupVersionKind {
	return f.As.GroupVersion().WithKind(asMetadata)
}

func notAcceptable(message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusNotAcceptable, Reason: metav1.StatusReasonNotAcceptable, Message: message,
	}}
}
