package rest

import (
	"iter"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	listvalidation "k8s.io/apimachinery/pkg/apis/meta/internalversion/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/keelson-io/keelson/internal/state"
)

const (
	nameField      = "metadata.name"
	namespaceField = "metadata.namespace"
	nodeField      = "spec.nodeName"
)

// selector is what a list or a watch asks for: its path's namespace and name, labels, and fields.
type selector struct {
	request   *Request
	namespace string
	labels    labels.Selector // nil selects all
	fields    fields.Requirements
}

func badQuery(err error) error { return badRequest("the query cannot be read: %v", err) }

// listOptions reads and checks the parameters of a list or a watch.
func (r *Request) listOptions() (*internalversion.ListOptions, *selector, error) {
	var given metav1.ListOptions
	options := &internalversion.ListOptions{}
	if err := metav1.Convert_url_Values_To_v1_ListOptions(&r.Query, &given, nil); err != nil {
		return nil, nil, badQuery(err)
	}
	if err := internalversion.Convert_v1_ListOptions_To_internalversion_ListOptions(&given, options, nil); err != nil {
		return nil, nil, badRequest("%v", err)
	}
	options.Watch = r.Verb == "watch"
	internalversion.SetListOptionsDefaults(options, true)
	if err := invalidOptions("ListOptions", listvalidation.ValidateListOptions(options, true)); err != nil {
		return nil, nil, err
	}

	s := &selector{request: r, namespace: r.Namespace}
	if !options.LabelSelector.Empty() {
		s.labels = options.LabelSelector
	}
	k := r.Endpoint.Kind
	for _, wanted := range options.FieldSelector.Requirements() {
		stored, isAlias := k.FieldAliases[wanted.Field]
		if isAlias {
			wanted.Field = stored
		} else if wanted.Field != nameField && wanted.Field != namespaceField && k.Fields[wanted.Field] == nil {
			return nil, nil, badRequest("field label not supported: %s", wanted.Field)
		}
		s.fields = append(s.fields, wanted)
	}
	if r.Name != "" {
		s.fields = append(s.fields, fields.Requirement{Field: nameField, Operator: selection.Equals, Value: r.Name})
	}
	return options, s, nil
}

// parseRevision reads a resourceVersion. An empty one is 0.
func parseRevision(version string) (int64, error) {
	if version == "" {
		return 0, nil
	}
	revision, err := strconv.ParseUint(version, 10, 63)
	if err != nil {
		return 0, badRequest("invalid resource version %q: give one that this server returned", version)
	}
	return int64(revision), nil
}

func (s *selector) selectsAll() bool { return s.labels == nil && len(s.fields) == 0 }

func (s *selector) matches(obj *state.Object) bool {
	if obj == nil || s.namespace != "" && obj.Namespace != s.namespace {
		return false
	}
	for _, wanted := range s.fields {
		if (s.request.Endpoint.Codec.Field(obj, wanted.Field) == wanted.Value) == (wanted.Operator == selection.NotEquals) {
			return false
		}
	}
	return s.labels == nil || s.labels.Matches(obj.Labels())
}

// equals returns the one value that the selector allows a field to have, if there is one.
func (s *selector) equals(field string) (string, bool) {
	i := slices.IndexFunc(s.fields, func(r fields.Requirement) bool { return r.Field == field && r.Operator != selection.NotEquals })
	if i < 0 {
		return "", false
	}
	return s.fields[i].Value, true
}

// interest returns the narrowest bucket of the feed that holds everything selected.
func (s *selector) interest() state.Interest {
	if name, ok := s.equals(nameField); ok {
		return state.Interest{Field: nameField, Value: name}
	}
	// The feed sees the values that were stored, which for a custom object may be those of an earlier definition.
	if node, ok := s.equals(nodeField); ok && !s.request.Endpoint.Kind.JSONOnly {
		return state.Interest{Field: nodeField, Value: node}
	}
	if s.namespace != "" {
		return state.Interest{Field: namespaceField, Value: s.namespace}
	}
	return state.Interest{}
}

// scan yields the selected objects of a collection in order, from a position on. It visits only the
// selector's namespace, and within it only the selector's name or node.
func (s *selector) scan(c state.Collection, from position) iter.Seq[*state.Object] {
	name, named := s.single()
	node, _ := s.equals(nodeField)
	if from == (position{}) {
		from.Namespace = s.namespace
		if named {
			from.Name = name
		}
	}
	if s.labels != nil {
		required, _ := s.labels.Requirements()
		for _, r := range required {
			op, values := r.Operator(), r.ValuesUnsorted()
			if len(values) == 1 && (op == selection.Equals || op == selection.DoubleEquals || op == selection.In) {
				c = c.Labelled(r.Key(), values[0])
			}
		}
	}
	return func(yield func(*state.Object) bool) {
		for obj := range c.Candidates(nodeField, node, from.Namespace, from.Name) {
			if s.namespace != "" && obj.Namespace != s.namespace || named && obj.Name > name {
				return
			}
			if s.matches(obj) && !yield(obj) {
				return
			}
		}
	}
}

// single returns the name of the only object that can match, if there is such a one.
func (s *selector) single() (name string, ok bool) {
	name, ok = s.equals(nameField)
	return name, ok && (s.namespace != "" || !s.request.Endpoint.Kind.Namespaced)
}
