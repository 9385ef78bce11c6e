package transfer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	goyaml "go.yaml.in/yaml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/api/codec"
)

// maxFileBytes bounds one file, which is read whole.
const maxFileBytes = 2 << 30

// ReadFiles reads objects in YAML or JSON: from files, from those in a folder that end in .yaml, .yml or .json, and
// for "-" from stdin. It fails at the first thing that it cannot read, so that no part of a bad input is imported.
func ReadFiles(paths []string, stdin io.Reader) (*Inventory, error) {
	f := newFiles()
	for _, root := range paths {
		var err error
		if root == "-" {
			err = f.read("stdin", stdin)
		} else {
			err = f.walk(root)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(f.byName) == 0 {
		return nil, fmt.Errorf("there is no object in %s", strings.Join(paths, ", "))
	}
	return f.Inventory, nil
}

type files struct {
	*Inventory
	byName map[[4]string]*object
	byUID  map[types.UID]*object
}

func newFiles() *files {
	return &files{Inventory: &Inventory{}, byName: map[[4]string]*object{}, byUID: map[types.UID]*object{}}
}

func (f *files) walk(root string) error {
	info, err := os.Stat(root)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return f.open(root)
	}
	return fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch hidden := path != "." && strings.HasPrefix(filepath.Base(path), "."); {
		case err != nil:
			return fmt.Errorf("read %s: %w", root, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			return nil
		}
		return f.open(filepath.Join(root, path))
	})
}

func (f *files) open(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return f.read(path, file)
}

func (f *files) read(name string, from io.Reader) error {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(from, unicode.BOMOverride(transform.Nop)), maxFileBytes))
	switch {
	case err != nil:
		return fmt.Errorf("read %s: %w", name, err)
	case int64(len(text)) == maxFileBytes:
		return fmt.Errorf("%s has %d GiB or more; split it", name, maxFileBytes>>30)
	case bytes.HasPrefix(text, []byte("keelson backup format")):
		return fmt.Errorf("%s is a backup, which is for keelson restore", name)
	}
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	for line, document := range documents(text) {
		if !utf8.Valid(document) {
			return fmt.Errorf("%s:%d: this document is not in UTF-8; save the file as that", name, line)
		}
		origin := fmt.Sprintf("%s:%d", name, line)
		values, err := valuesIn(document)
		if err != nil {
			// With its lines put back, the parser's own message names the right one.
			_, placed := valuesIn(append(bytes.Repeat([]byte("\n"), line-1), document...))
			return fmt.Errorf("%s: %w", name, cmp.Or(placed, err))
		}
		for _, value := range values {
			if err := f.take(value, origin); err != nil {
				return fmt.Errorf("%s: %w", origin, err)
			}
		}
	}
	return nil
}

// documents splits YAML, and gives each document that has content with the line on which that begins. YAML allows
// the markers nowhere else, not even within a scalar.
func documents(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		var document []byte
		first, number := 0, 0
		for line := range bytes.Lines(text) {
			number++
			line = bytes.TrimPrefix(line, []byte("\ufeff")) // Files that were joined each bring theirs.
			marked := bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))
			if marked && (len(line) == 3 || bytes.IndexByte([]byte(" \t\n"), line[3]) >= 0) {
				if document != nil && !yield(first, document) {
					return
				}
				document, line = nil, line[3:]
			}
			if document == nil {
				if content := bytes.TrimSpace(line); len(content) == 0 || content[0] == '#' || line[0] == '%' {
					continue
				}
				first = number
			}
			document = append(document, line...)
		}
		if document != nil {
			yield(first, document)
		}
	}
}

// valuesIn returns a document as JSON. One that is JSON already may have several values, as jq prints them.
func valuesIn(document []byte) (values []json.RawMessage, _ error) {
	// This decoder refuses a repeated key, which the YAML parser then names.
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(document)); ; {
		value, err := decoder.ReadValue()
		if err == nil {
			values = append(values, json.RawMessage(value.Clone()))
			continue
		}
		if len(values) == 0 || !isObject(values[0]) && !errors.Is(err, io.EOF) {
			break
		}
		if end := decoder.InputOffset(); !onlyComments(document[end:]) {
			return nil, fmt.Errorf("what follows line %d is not JSON: %w", 1+bytes.Count(document[:end], []byte("\n")), err)
		}
		return values, nil
	}
	// The parser would stop silently where the first value ends, as after {a: b} or an indented mapping.
	var first, second unread
	if decoder := goyaml.NewDecoder(bytes.NewReader(document)); decoder.Decode(&first) == nil {
		if err := decoder.Decode(&second); !errors.Is(err, io.EOF) {
			return nil, errors.Join(errors.New("what follows the first value needs a --- before it, or another indentation"), err)
		}
	}
	in, err := codec.Read(document, codec.YAML)
	if err == nil && len(in.Flaws) > 0 {
		err = fmt.Errorf("%s; is a --- missing between two objects?", codec.Itemize(in.Flaws[0])[0])
	}
	return []json.RawMessage{in.Data}, err
}

// unread takes a YAML value that has been parsed, and spares decoding it.
type unread struct{}

func (*unread) UnmarshalYAML(func(any) error) error { return nil }

func isObject(value []byte) bool { return bytes.HasPrefix(value, []byte("{")) }

func onlyComments(text []byte) bool {
	for range documents(text) {
		return false
	}
	return true
}

// take adds an object, or the items of a list or an array.
func (f *files) take(value json.RawMessage, origin string) error {
	var list struct {
		metav1.TypeMeta
		Metadata struct{ Name string }
		Items    []json.RawMessage
	}
	isArray := json.Unmarshal(value, &list.Items) == nil // So is the null of an empty document.
	if !isArray && (json.Unmarshal(value, &list) != nil || !strings.HasSuffix(list.Kind, "List") || list.Metadata.Name != "") {
		return f.addOnce(value, metav1.TypeMeta{}, origin)
	}
	list.Kind = strings.TrimSuffix(list.Kind, "List")
	for i, item := range list.Items {
		if err := f.addOnce(item, list.TypeMeta, origin); err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return nil
}

// addOnce lets an object be given twice only if both times it is the same.
func (f *files) addOnce(value json.RawMessage, listed metav1.TypeMeta, origin string) error {
	o, err := parseObject(value, listed)
	if err != nil {
		return err
	}
	o.origin = origin
	name := [4]string{o.groupKind().Group, o.Kind, o.Meta.Namespace, o.Meta.Name}
	if o.is("Event.events.k8s.io") {
		name[0] = ""
	}
	switch earlier := f.byName[name]; {
	case earlier == nil && o.Meta.UID != "" && f.byUID[o.Meta.UID] != nil:
		return fmt.Errorf("it has the uid of %s; take the uid out of the one that is a copy", f.byUID[o.Meta.UID])
	case earlier == nil:
		f.byName[name], f.byUID[o.Meta.UID] = o, o
		f.add(o)
	case !bytes.Equal(earlier.data, o.data) && (o.Meta.UID == "" || earlier.Meta.UID != o.Meta.UID || earlier.APIVersion == o.APIVersion):
		return fmt.Errorf("%s is given again, and differs; keep one", earlier)
	}
	return nil
}
