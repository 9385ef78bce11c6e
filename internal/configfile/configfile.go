// Package configfile reads the files with which a user configures the server. It is strict, and each of its
// errors gives the file, the line and the cause. Such files hold keys and passwords, so no error repeats a value.
package configfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxBytes is the size of the largest file that is read.
const maxBytes = 16 << 20

// ErrEmpty is within the error for a file that has nothing but comments and empty documents.
var ErrEmpty = errors.New("the file holds no settings")

// Values is a field that may be one value or a list of them, each as it is written.
type Values []string

// Text returns the content of a file as UTF-8 without a byte order mark.
func Text(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%s: the file has more than %d MiB, which no configuration needs; is it the right one?", path, maxBytes>>20)
	}
	if !bytes.Contains(text, []byte("\n")) {
		// Spreadsheets on a Mac may end lines with a carriage return alone.
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	return text, err
}

// LineError returns an error about one line of a file.
func LineError(path string, line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", path, line, fmt.Errorf(format, args...))
}

// File is one YAML or JSON document that remembers where each of its fields stands.
type File struct {
	path string
	root *yaml.Node
	// lines maps the path of each field that has been decoded, such as "rules[2].level", to its line.
	lines map[string]int
}

// Read decodes a file into a struct with JSON tags. The File is for wording what the caller finds wrong with it.
func Read(path string, into any) (*File, error) {
	text, err := Text(path)
	if err != nil {
		return nil, err
	}
	f, err := Parse(path, text)
	if err != nil {
		return nil, err
	}
	return f, f.Decode(into)
}

// Parse finds the one document in the text of a file.
func Parse(path string, text []byte) (*File, error) {
	f := &File{path: path, lines: map[string]int{}}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && f.root == nil:
			return nil, LineError(path, 1, "%w", ErrEmpty)
		case errors.Is(err, io.EOF):
			return f, nil
		case err != nil:
			return nil, syntaxError(path, err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case f.root != nil:
			return nil, LineError(path, document.Content[0].Line, "a second document begins here; the file must hold only one")
		default:
			f.root = document.Content[0]
		}
	}
}

func syntaxError(path string, err error) error {
	found := regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`).FindStringSubmatch(err.Error())
	if strings.HasPrefix(found[2], "unknown anchor") {
		// The parser names no line for this, and quotes what may be a password that starts with a star.
		return fmt.Errorf("%s: an alias refers to no anchor; put a value that starts with * in quotes", path)
	}
	line, _ := strconv.Atoi(found[1]) // The parser leaves out a first line.
	return LineError(path, max(line, 1), "this is not valid YAML or JSON: %s", found[2])
}

// Expect requires that the document has the kind and one of the API versions.
func (f *File) Expect(kind string, apiVersions ...string) error {
	for _, want := range []struct {
		key    string
		values []string
	}{{"kind", []string{kind}}, {"apiVersion", apiVersions}} {
		line, value := f.root.Line, ""
		for i := 0; f.root.Kind == yaml.MappingNode && i < len(f.root.Content); i += 2 {
			if key := f.root.Content[i]; key.Value == want.key {
				line, value = key.Line, f.root.Content[i+1].Value
			}
		}
		if !slices.Contains(want.values, value) {
			return LineError(f.path, line, "%s must be %s", want.key, strings.Join(want.values, " or "))
		}
	}
	return nil
}

// Decode fills a struct with JSON tags. It refuses unknown and repeated fields, and values of the wrong type.
func (f *File) Decode(into any) error {
	d := decoder{file: f, budget: maxValues}
	return d.value(f.root, reflect.ValueOf(into).Elem(), "", 0)
}

// Errorf returns an error about a field, such as "jwt[0].issuer.url". For a field that the file leaves out
// it gives the line of the nearest one around it.
func (f *File) Errorf(at, format string, args ...any) error {
	line := f.root.Line
	for around := at; around != ""; around = around[:max(0, strings.LastIndexAny(around, ".["))] {
		if found, ok := f.lines[around]; ok {
			line = found
			break
		}
	}
	return f.errorAt(line, at, fmt.Errorf(format, args...))
}

// KeyError returns an error about a key of a document that was decoded into a map.
func (f *File) KeyError(key string, cause error) error {
	return f.errorAt(f.lines["["+key+"]"], fmt.Sprintf("%.60s", key), cause)
}

// Invalid is Errorf for each finding of a Kubernetes validation function. It returns nil if there is none.
func (f *File) Invalid(findings field.ErrorList) error {
	errs := make([]error, len(findings))
	for i, finding := range findings {
		cause := finding.Detail
		if cause == "" || finding.Type != field.ErrorTypeInvalid {
			cause = strings.TrimSuffix(finding.Type.String()+": "+cause, ": ")
		}
		errs[i] = f.Errorf(finding.Field, "%s", cause)
	}
	return errors.Join(errs...)
}

func (f *File) errorAt(line int, at string, cause error) error {
	if at == "" {
		return LineError(f.path, line, "%w", cause)
	}
	return LineError(f.path, line, "%s: %w", at, cause)
}
