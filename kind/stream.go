package kind

import (
	"net/http"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
)

// Stream is a subresource that writes its own answer, such as a Pod's "log", "exec" or "proxy". The server
// authorizes, admits and audits the request, and then hands it over.
type Stream struct {
	Name  string
	Verbs []string
	// Kind names the type of the options, in the version of the kind that has the stream.
	Kind string
	// Options, if set, reads them from a request. Admission sees them as the object of a Connect. Without it the
	// request is a plain read, which admission does not see.
	Options func(query url.Values, subpath string) (runtime.Object, error)
	// Serve answers, or returns an error. The client gets that as a Status, or else the answer is broken off.
	// The request's context also ends when the server stops.
	Serve func(w http.ResponseWriter, r *http.Request, c *Connection) error

	// Subpaths lets the path go on after the stream's name.
	Subpaths bool
	// NeedsCreate asks the right to "create" of a GET too. It is for a stream that changes something, and that
	// WebSocket clients must open with that method.
	NeedsCreate bool
	// Brief keeps a request under the time limits and the flow control of any other.
	Brief bool
	// Unlisted keeps the stream out of discovery and OpenAPI.
	Unlisted bool
}

// Connection is one request to a Stream. The object that it names need not exist.
type Connection struct {
	// Workspace is an id that is never reused, and 0 for the root.
	Workspace       int64
	Namespace, Name string
	// Subpath is empty, or begins with a slash.
	Subpath string
	// Options are as admission has left them.
	Options runtime.Object
	User    user.Info
	// Until, if set, is when the user's credential lapses.
	Until time.Time
	// Cluster returns the workspace as it is now. A Reader keeps its objects in memory, so do not keep it.
	Cluster func() Reader
}

// Stream returns the stream with that name, or nil.
func (r *Rules[T]) Stream(name string) *Stream {
	for i := range r.Streams {
		if r.Streams[i].Name == name {
			return &r.Streams[i]
		}
	}
	return nil
}
