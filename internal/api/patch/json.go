package patch

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The limits of one JSON patch.
const (
	maxOperations = 10000
	// maxCopiedBytes is what all copy operations together may add.
	maxCopiedBytes = 3 << 20
	// maxShiftedItems is how many list items all insertions and removals together may move.
	maxShiftedItems = 200_000_000
)

// Misfit is the error for an operation that cannot be carried out, after those before it were.
type Misfit struct {
	apierrors.StatusError
	Index int
}

func (m *Misfit) Unwrap() error { return &m.StatusError }

// JSON applies a JSON patch (RFC 6902). As in Kubernetes, a negative index counts from the end of its list,
// replace may name an absent member, and test and copy read an absent member as null.
func JSON(current, patch []byte) ([]byte, error) {
	operations, err := decodeOperations(patch)
	if err != nil {
		return nil, err
	}
	root, err := decodeCurrent(current, literal, touched(operations))
	if err != nil {
		return nil, err
	}
	doc := document{root: root}
	for i, op := range operations {
		if err := doc.perform(op); err != nil {
			return nil, &Misfit{Index: i, StatusError: apierrors.StatusError{ErrStatus: metav1.Status{
				Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid,
				Message: fmt.Sprintf("operation %d of the JSON patch (%.20v %.200v) failed: %v", i+1, op["op"], op["path"], err),
			}}}
		}
	}
	return encode(doc.root, len(current)+len(patch))
}

func decodeOperations(patch []byte) ([]object, error) {
	tree, err := decode(patch, literal, nil)
	if err != nil {
		return nil, apierrors.NewBadRequest("the patch is not valid JSON: " + err.Error())
	}
	items, ok := tree.([]any)
	if !ok && tree != nil {
		return nil, apierrors.NewBadRequest("a JSON patch must be a list of operations")
	}
	if len(items) > maxOperations {
		return nil, apierrors.NewRequestEntityTooLargeError(
			fmt.Sprintf("a JSON patch can have up to %d operations, and this one has %d", maxOperations, len(items)))
	}
	operations := make([]object, len(items))
	for i, item := range items {
		if operations[i], ok = item.(object); !ok && item != nil {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("operation %d of the JSON patch must be an object", i+1))
		}
	}
	return operations, nil
}

// touched returns the decoder's guide to the top-level members that the operations name.
func touched(operations []object) any {
	guide := object{}
	for _, op := range operations {
		for _, member := range []string{"path", "from"} {
			switch path, err := pointer(op, member); {
			case err != nil:
			case len(path) == 0:
				return nil
			default:
				guide[path[0]] = nil
			}
		}
	}
	return guide
}

// pointer returns the steps of the JSON pointer (RFC 6901) in a member of an operation.
func pointer(op object, member string) ([]string, error) {
	text, ok := op[member].(string)
	if !ok || text != "" && text[0] != '/' {
		return nil, fmt.Errorf("%q must be a string that is empty or starts with a slash", member)
	}
	steps := strings.Split(text, "/")[1:]
	for i, step := range steps {
		steps[i] = strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
	}
	return steps, nil
}

// document is an object that is being patched, and the work done on it so far.
type document struct {
	root            any
	copied, shifted int
}

func (d *document) perform(op object) error {
	path, err := pointer(op, "path")
	if err != nil {
		return err
	}
	switch name, _ := op["op"].(string); name {
	case "add":
		return d.add(path, op["value"])
	case "remove":
		_, err := d.remove(path)
		return err
	case "replace":
		at, err := d.find(path)
		if err == nil {
			at.set(op["value"])
		}
		return err
	case "test":
		at, err := d.find(path)
		if err == nil && !equal(at.value, op["value"]) {
			return errors.New("the test failed: the object has another value there")
		}
		return err
	case "move":
		return d.transfer(op, path, d.remove)
	case "copy":
		return d.transfer(op, path, d.copy)
	default:
		return errors.New(`"op" must be add, remove, replace, move, copy or test`)
	}
}

// place is where a path leads. Only the member of an object can be absent.
type place struct {
	value  any
	absent bool
	set    func(any)
}

func (d *document) find(path []string) (place, error) {
	at := place{value: d.root, set: func(value any) { d.root = value }}
	for _, step := range path {
		switch parent := at.value.(type) {
		case object:
			value, ok := parent[step]
			at = place{value: value, absent: !ok, set: func(value any) { parent[step] = value }}
		case []any:
			i, err := index(step, len(parent))
			if err != nil {
				return place{}, err
			}
			at = place{value: parent[i], set: func(value any) { parent[i] = value }}
		default:
			return place{}, fmt.Errorf("the path is missing: no object or list holds %.100q", step)
		}
	}
	return at, nil
}

// index reads a step as one of n positions.
func index(step string, n int) (int, error) {
	i, err := strconv.Atoi(step)
	if err != nil || i >= n || i < -n {
		return 0, fmt.Errorf("the list has no index %.100q", step)
	}
	return (i + n) % n, nil
}

func (d *document) add(path []string, value any) error {
	if len(path) > 0 {
		parent, _ := d.find(path[:len(path)-1])
		if items, ok := parent.value.([]any); ok {
			step := path[len(path)-1]
			if step == "-" {
				step = "-1"
			}
			i, err := index(step, len(items)+1)
			if err != nil {
				return err
			}
			parent.set(slices.Insert(items, i, value))
			return d.shift(len(items) - i)
		}
	}
	at, err := d.find(path)
	if err == nil {
		at.set(value)
	}
	return err
}

func (d *document) remove(path []string) (any, error) {
	if len(path) == 0 {
		return nil, errors.New("the whole object cannot be removed")
	}
	at, err := d.find(path)
	if err != nil {
		return nil, err
	}
	if at.absent {
		return nil, fmt.Errorf("the path is missing: there is no member %.100q", path[len(path)-1])
	}
	// The value exists, so its parent does, and the last step is sound.
	parent, _ := d.find(path[:len(path)-1])
	switch holder := parent.value.(type) {
	case object:
		delete(holder, path[len(path)-1])
	case []any:
		i, _ := index(path[len(path)-1], len(holder))
		parent.set(slices.Delete(holder, i, i+1))
		err = d.shift(len(holder) - i)
	}
	return at.value, err
}

func (d *document) copy(path []string) (any, error) {
	at, err := d.find(path)
	if err != nil {
		return nil, err
	}
	text, err := encode(at.value, 0)
	if err != nil {
		return nil, err
	}
	if d.copied += len(text); d.copied > maxCopiedBytes {
		return nil, fmt.Errorf("a patch can copy up to %d bytes", maxCopiedBytes)
	}
	return decode(text, literal, nil)
}

// transfer adds at path what take finds at the operation's "from".
func (d *document) transfer(op object, path []string, take func([]string) (any, error)) error {
	from, err := pointer(op, "from")
	if err != nil {
		return err
	}
	value, err := take(from)
	if err != nil {
		return err
	}
	return d.add(path, value)
}

func (d *document) shift(items int) error {
	if d.shifted += items; d.shifted > maxShiftedItems {
		return errors.New("the patch makes too many changes to a very long list; replace the list whole")
	}
	return nil
}

// equal compares trees whose numbers are literal, and those as they are written.
func equal(a, b any) bool {
	switch a := a.(type) {
	case object:
		b, ok := b.(object)
		return ok && maps.EqualFunc(a, b, equal)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, equal)
	case verbatim:
		b, ok := b.(verbatim)
		return ok && slices.Equal(a, b)
	default:
		return a == b
	}
}
