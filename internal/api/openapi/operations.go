package openapi

import (
	"net/http"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/api/schema"
	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/kind"
)

// operation is one method on one path, in neither dialect.
type operation struct {
	verb
	path, id, tag, description string
	subject                    subject
	// body and answer name definitions. body is empty if the request has none, and answer for a stream.
	body, answer string
}

// subject is the kind that an operation reads or writes.
type subject struct {
	metav1.GroupVersionKind
	definition string
	// custom is set for a kind that brings its own schema.
	custom *untyped.Definition
	// reflected is an empty object of a kind that is described by its Go type.
	reflected kind.Object
	jsonOnly  bool
}

// verb is what all operations with one meaning share.
type verb struct {
	method string
	// name starts the operation's id, which generated clients name their methods after.
	name string
	// action is the value of x-kubernetes-action.
	action string
	codes  []int
	query  string
}

const (
	selectQuery = "continue fieldSelector labelSelector limit resourceVersion resourceVersionMatch timeoutSeconds"
	writeQuery  = "dryRun fieldManager fieldValidation"
	deleteQuery = "dryRun gracePeriodSeconds orphanDependents propagationPolicy"
)

func verbFor(action string) verb {
	const ok, created, accepted = http.StatusOK, http.StatusCreated, http.StatusAccepted
	switch action {
	case "list":
		return verb{"get", "list", action, []int{ok}, selectQuery + " allowWatchBookmarks sendInitialEvents watch"}
	case "post":
		return verb{"post", "create", action, []int{ok, created, accepted}, writeQuery}
	case "put":
		return verb{"put", "replace", action, []int{ok, created}, writeQuery}
	case "patch":
		return verb{"patch", "patch", action, []int{ok, created}, writeQuery + " force"}
	case "delete":
		return verb{"delete", "delete", action, []int{ok, accepted}, deleteQuery}
	case "deletecollection":
		return verb{"delete", "delete", action, []int{ok}, selectQuery + " " + deleteQuery}
	default:
		return verb{"get", "read", action, []int{ok}, ""}
	}
}

// operations returns all that can be done with kinds.
func operations(kinds []*kind.Kind) []operation {
	var all []operation
	for _, k := range kinds {
		r := resource{Kind: k, group: groupWords(k), operations: all}
		r.addAll()
		all = r.operations
	}
	return all
}

// resource gathers the operations under one kind's paths.
type resource struct {
	*kind.Kind
	group      string
	operations []operation
}

// target is a path, and what it is called in ids and in descriptions.
type target struct {
	path, id, phrase string
	subject          subject
}

func (r *resource) addAll() {
	name, self := r.Names.Kind, subjectOf(r.Kind)
	all := target{prefix(r.Kind) + "/" + r.Plural, name, r.Plural, self}
	if r.Namespaced {
		if r.Do == nil {
			r.add(target{all.path, name + "ForAllNamespaces", r.Plural + " in all namespaces", self}, "list")
		}
		all.path, all.id = prefix(r.Kind)+"/namespaces/{namespace}/"+r.Plural, "Namespaced"+name
	}
	r.add(target{all.path, all.id, "one " + name, self}, "post")
	if r.Do != nil {
		return
	}
	r.add(all, "list")
	if !r.NoDeleteCollection {
		r.add(target{all.path, "Collection" + all.id, all.phrase, self}, "deletecollection")
	}
	one := target{all.path + "/{name}", all.id, "the named " + name, self}
	r.add(one, "get", "put", "patch", "delete")

	for _, part := range r.Parts {
		if part.UpdateOnly {
			r.add(one.under(part.Name, self), "put")
		} else {
			r.add(one.under(part.Name, self), "get", "put", "patch")
		}
	}
	if r.Scale != nil {
		scale := metav1.GroupVersionKind{Group: "autoscaling", Version: "v1", Kind: "Scale"}
		r.add(one.under("scale", subject{GroupVersionKind: scale, definition: schema.Name(autoscalingv1.Scale{})}), "get", "put", "patch")
	}
	for _, action := range r.Actions {
		r.add(one.under(action.Plural, subjectOf(action)), "post")
	}
	for i := range r.Streams {
		if !r.Streams[i].Unlisted {
			r.addStream(one, &r.Streams[i])
		}
	}
}

func (t target) under(subresource string, s subject) target {
	return target{t.path + "/" + subresource, t.id + capital(subresource), "the " + subresource + " of " + t.phrase, s}
}

func (r *resource) add(t target, actions ...string) {
	for _, action := range actions {
		v := verbFor(action)
		op := operation{
			verb: v, path: t.path, subject: t.subject, answer: t.subject.definition,
			id:          v.name + capital(r.group) + capital(r.Version) + t.id,
			tag:         r.group + "_" + r.Version,
			description: capital(v.name) + " " + t.phrase + ".",
		}
		switch action {
		case "list":
			op.answer += "List"
		case "post", "put":
			op.body = t.subject.definition
		case "patch":
			op.body = schema.Name(metav1.Patch{})
		case "delete", "deletecollection":
			op.body = schema.Name(metav1.DeleteOptions{})
			if action == "deletecollection" || !r.DeleteReturnsObject {
				op.answer = schema.Name(metav1.Status{})
			}
		}
		r.operations = append(r.operations, op)
	}
}

// subjectOf names a kind without a generated definition after its group, version and kind.
func subjectOf(k *kind.Kind) subject {
	obj := k.New()
	s := subject{GroupVersionKind: metav1.GroupVersionKind(k.GroupVersionKind()), custom: k.Definition, jsonOnly: k.JSONOnly}
	if s.definition = schema.Name(obj); !k.JSONOnly && strings.HasSuffix(s.definition, "."+k.Kind) {
		return s
	}
	s.definition = k.Version + "." + k.Kind
	for label := range strings.SplitSeq(k.Group, ".") {
		s.definition = label + "." + s.definition
	}
	if k.Definition == nil {
		s.reflected = obj
	}
	return s
}

// prefix returns the path of a kind's group and version.
func prefix(k *kind.Kind) string {
	if k.Group == "" {
		return "/api/" + k.Version
	}
	return "/apis/" + k.Group + "/" + k.Version
}

// groupWords returns a group as operation ids spell it: "core", "apps", "rbacAuthorization".
func groupWords(k *kind.Kind) string {
	words := strings.FieldsFunc(strings.TrimSuffix(k.Group, ".k8s.io"), func(r rune) bool { return r == '.' || r == '-' })
	if len(words) == 0 {
		return "core"
	}
	for i := 1; i < len(words); i++ {
		words[i] = capital(words[i])
	}
	return strings.Join(words, "")
}

func capital(word string) string { return strings.ToUpper(word[:1]) + word[1:] }
