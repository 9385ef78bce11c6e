// Package manifest reads the objects in files of YAML or JSON, as people save them. It knows no kind.
package manifest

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
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/api/codec"
)

// maxFileBytes bounds one file, which is read whole.
const maxFileBytes = 2 << 30

// Object is one object of a file, or one item of a list there.
type Object struct {
	// TypeMeta is the object's own, or that of its list if it names none. Read leaves neither field empty.
	metav1.TypeMeta
	JSON []byte
	// Origin is the file and the line.
	Origin string
}

// Read visits the objects of files, of those in a folder that end in .yaml, .yml or .json, and for "-" of stdin.
// It stops at the first error, which it gives the file and the line.
func Read(paths []string, stdin io.Reader, visit func(Object) error) (err error) {
	for i := 0; i < len(paths) && err == nil; i++ {
		if paths[i] == "-" {
			err = visitor{visit: visit}.read("stdin", stdin)
		} else {
			err = visitor{visit: visit}.walk(paths[i])
		}
	}
	return err
}

// Sift is Read for one file that may hold other things, as those of kustomize do. It passes over what is no mapping, and
// visits the rest even without an apiVersion or a kind.
func Sift(file string, visit func(Object) error) error {
	return visitor{visit: visit, sifting: true}.open(file)
}

type visitor struct {
	visit   func(Object) error
	sifting bool
}

func (f visitor) walk(root string) error {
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

func (f visitor) open(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return f.read(path, file)
}

func (f visitor) read(name string, from io.Reader) error {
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

// take visits an object, or the items of a list or an array.
func (f visitor) take(value json.RawMessage, origin string) error {
	var list struct {
		metav1.TypeMeta
		Metadata struct{ Name string }
		Items    []json.RawMessage
	}
	isArray := json.Unmarshal(value, &list.Items) == nil // So is the null of an empty document.
	if !isArray && (json.Unmarshal(value, &list) != nil || !strings.HasSuffix(list.Kind, "List") || list.Metadata.Name != "") {
		return f.object(value, metav1.TypeMeta{}, origin)
	}
	list.Kind = strings.TrimSuffix(list.Kind, "List")
	for i, item := range list.Items {
		if err := f.object(item, list.TypeMeta, origin); err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return nil
}

func (f visitor) object(value []byte, listed metav1.TypeMeta, origin string) error {
	if !isObject(value) && f.sifting {
		return nil
	} else if !isObject(value) {
		return errors.New("this is no object; an object has apiVersion, kind and metadata")
	}
	o := Object{JSON: value, Origin: origin}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(value, &o.TypeMeta); err != nil {
		return fmt.Errorf("the object's type or metadata cannot be read: %w", err)
	}
	if o.Kind == "" && o.APIVersion == "" {
		o.TypeMeta = listed
	}
	if !f.sifting && (o.Kind == "" || o.APIVersion == "") {
		return errors.New("the object lacks its apiVersion or kind")
	}
	return f.visit(o)
}
