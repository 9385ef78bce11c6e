package bulk

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/api/httpapi"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/kinds/crd"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

// everywherePath is the stream of the metadata of all objects in all workspaces below the root. It is one stream, and no
// watch for each resource, because tenants define any number of those, each in its own way.
const everywherePath = "/clusters/" + httpapi.Everywhere + "/keelson/v1/metadata"

// The types of line that no watch has. One that is SYNCED says that a resource is served, or without a workspace that all
// which there was at the start has been told.
const (
	synced watch.EventType = "SYNCED"
	closed watch.EventType = "CLOSED"
)

// line is an event without its object, which comes last.
type line struct {
	Type      watch.EventType `json:"type"`
	Workspace string          `json:"workspace,omitempty"`
	Resource  string          `json:"resource,omitempty"`
	// Version, Kind and Namespaced are left out for a resource that is not served any more.
	Version    string `json:"version,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Namespaced bool   `json:"namespaced,omitempty"`
	// Fields has those of the object's selectable fields that the query names.
	Fields map[string]string `json:"fields,omitempty"`
}

// census is one such stream.
type census struct {
	service *rest.Service
	out     patientWriter
	fields  []string
	// root has the built-in kinds, and a codec that copies the metadata of any object.
	root   *catalog.Catalog
	buffer []byte
}

type everywhere struct{ service *rest.Service }

func (e everywhere) serve(w http.ResponseWriter, r *http.Request, c httpapi.Caller) error {
	// No right that could be taken away will do, since the stream is not judged again.
	if !slices.Contains(c.User.GetGroups(), user.SystemPrivilegedGroup) {
		return rest.Failure(http.StatusForbidden, metav1.StatusReasonForbidden,
			fmt.Sprintf("only the root's %s may read all workspaces, and user %q is none", user.SystemPrivilegedGroup, c.User.GetName()))
	}
	tap := e.service.Store.Tap()
	defer tap.Stop()
	s := &census{service: e.service, out: patientWriter{w}, fields: r.URL.Query()["field"], root: e.service.Reader(0).Catalog}
	w.Header().Set("Content-Type", "application/json")
	for d := range tap.Existing() {
		if err := s.tell(d); err != nil {
			return err
		}
	}
	err := s.send(line{Type: synced}, nil)
	for ; err == nil; err = s.forward(tap) {
		if err := s.flush(); err != nil {
			return err
		}
		select {
		case <-tap.Ready():
		case <-r.Context().Done():
			return nil
		}
	}
	return err
}

func (s *census) forward(tap *state.Tap) error {
	names, deltas, err := tap.Next()
	for i := 0; i < len(names) && err == nil; i++ {
		err = s.send(line{Type: closed, Workspace: names[i]}, nil)
	}
	for i := 0; i < len(deltas) && err == nil; i++ {
		if err = s.tell(deltas[i]); err == nil && deltas[i].Resource == crd.Resource {
			defined := deltas[i].Key
			defined.Resource = defined.Name
			if l, ok := s.describe(defined.Workspace, defined.Resource); ok && l.Kind != "" {
				err = s.send(l.as(synced), nil)
			}
		}
	}
	return err
}

func (s *census) tell(d state.Delta) error {
	l, ok := s.describe(d.Workspace, d.Resource)
	switch {
	case !ok:
		return nil
	case d.Old == nil:
		return s.send(l.as(watch.Added), d.New)
	case d.New == nil:
		return s.send(l.as(watch.Deleted), d.Old)
	case bytes.Equal(uidOf(d.Old), uidOf(d.New)):
		return s.send(l.as(watch.Modified), d.New)
	}
	if err := s.send(l.as(watch.Deleted), d.Old); err != nil {
		return err
	}
	return s.send(l.as(watch.Added), d.New)
}

// uidOf relies on the order of ObjectMeta, in which only names come before the uid. No string holds the marker, since a
// quote in a string is escaped.
func uidOf(obj *state.Object) []byte {
	_, after, _ := bytes.Cut(obj.JSON(), []byte(`"uid":"`))
	uid, _, _ := bytes.Cut(after, []byte(`"`))
	return uid
}

func (l line) as(what watch.EventType) line {
	l.Type = what
	return l
}

// describe returns false for what is not to be told: a workspace that has been closed, and the server's own records.
func (s *census) describe(workspace int64, resource string) (l line, ok bool) {
	view := s.service.Store.View()
	if l.Workspace, _ = view.Tenancy(workspace); l.Workspace == "" {
		return l, false
	}
	e := s.root.Stored(resource)
	if e == nil || e.Origin != nil {
		e = s.service.Catalogs.Reader(view, workspace).Catalog.Stored(resource)
	}
	if l.Resource = resource; e == nil {
		return l, true
	}
	served := e.Kind
	if i := slices.IndexFunc(e.Versions, func(k *kind.Kind) bool { return !k.Hidden }); i < 0 {
		return l, false
	} else if served.Hidden {
		served = e.Versions[i]
	}
	l.Version, l.Kind, l.Namespaced = served.Version, served.Kind, served.Namespaced
	return l, true
}

func (s *census) send(l line, obj *state.Object) (err error) {
	for _, name := range s.fields {
		if obj != nil && obj.Field(name) != "" && name != "metadata.name" && name != "metadata.namespace" {
			if l.Fields == nil {
				l.Fields = map[string]string{}
			}
			l.Fields[name] = obj.Field(name)
		}
	}
	if s.buffer, err = codec.AppendJSON(s.buffer, &l); err == nil && obj != nil {
		s.buffer = append(s.buffer[:len(s.buffer)-len("}")], `,"object":{`...)
		s.buffer, err = s.root.Stored("configmaps").Codec.AppendMetadata(s.buffer, obj)
		s.buffer = append(s.buffer, '}')
	}
	if s.buffer = append(s.buffer, '\n'); err != nil || len(s.buffer) < writeBytes {
		return err
	}
	return s.write()
}

func (s *census) write() error {
	_, err := s.out.Write(s.buffer)
	if s.buffer = s.buffer[:0]; cap(s.buffer) > 4*writeBytes {
		s.buffer = nil
	}
	return err
}

func (s *census) flush() error {
	if err := s.write(); err != nil {
		return err
	}
	if err := http.NewResponseController(s.out.ResponseWriter).Flush(); err != nil {
		return err
	}
	return s.out.allow(time.Time{})
}
