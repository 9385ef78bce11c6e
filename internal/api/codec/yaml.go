package codec

import (
	"bytes"
	"errors"
	"fmt"

	goyaml "go.yaml.in/yaml/v2"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// maxExpansion bounds what aliases may turn a YAML document into.
const maxExpansion = 8 << 20

func readYAML(text []byte) (Input, error) {
	var in Input
	document, more := firstDocument(text)
	if more {
		in.Warnings = []string{"the body has more than one YAML document, and all but the first were left out; " +
			"send each in a request of its own"}
	}
	if err := checkExpansion(document); err != nil {
		return in, err
	}
	var strict, err error
	if in.Data, strict = yaml.YAMLToJSONStrict(document); strict != nil {
		in.Flaws = []error{strict}
		if in.Data, err = yaml.YAMLToJSON(document); err != nil {
			return in, fmt.Errorf("error converting YAML to JSON: %w", err)
		}
	}
	return in, nil
}

// firstDocument returns the first document that has content, and whether a later one has some too.
// Blank lines stand in for the empty documents before it, so that errors name the right line.
func firstDocument(text []byte) (document []byte, more bool) {
	start, end, offset := 0, -1, 0
	filled, directive := false, false
	for line := range bytes.Lines(text) {
		content := line
		if isMarker(line) {
			content = line[len("---"):]
			switch {
			case filled && end < 0:
				end = offset
			case !filled && line[0] == '.':
				start = offset + len(line)
			case !filled && !directive:
				start = offset
			}
			directive = false
		} else if line[0] == '%' && (!filled || end >= 0) {
			if !filled && !directive {
				start = offset
			}
			content, directive = nil, true
		}
		if content = bytes.TrimSpace(content); len(content) > 0 && content[0] != '#' {
			if more = end >= 0; more {
				break
			}
			filled = true
		}
		offset += len(line)
	}
	if end < 0 {
		end = len(text)
	}
	if start == 0 {
		return text[:end], more
	}
	return append(bytes.Repeat([]byte("\n"), bytes.Count(text[:start], []byte("\n"))), text[start:end]...), more
}

// isMarker reports whether a line starts or ends a document. YAML allows these nowhere else, not even
// within a scalar.
func isMarker(line []byte) bool {
	if !bytes.HasPrefix(line, []byte("---")) && !bytes.HasPrefix(line, []byte("...")) {
		return false
	}
	return len(line) == 3 || bytes.IndexByte([]byte(" \t\r\n"), line[3]) >= 0
}

// checkExpansion refuses a small document whose aliases repeat long strings into a huge one. The parser
// bounds the number of aliased nodes, but not their size.
func checkExpansion(document []byte) error {
	if !bytes.ContainsRune(document, '&') || !bytes.ContainsRune(document, '*') {
		return nil
	}
	var value any
	if goyaml.Unmarshal(document, &value) == nil && textSize(value) > maxExpansion {
		return fmt.Errorf("the YAML's aliases expand it to more than %d bytes; use fewer", maxExpansion)
	}
	return nil
}

func textSize(value any) (size int) {
	switch value := value.(type) {
	case string:
		size = len(value)
	case []any:
		for _, item := range value {
			size += textSize(item)
		}
	case map[any]any:
		for key, item := range value {
			size += textSize(key) + textSize(item)
		}
	}
	return size
}

// ToYAML rewrites JSON as YAML, with its integers intact.
func ToYAML(data []byte) ([]byte, error) {
	var value any
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &value); err != nil {
		return nil, err
	}
	return goyaml.Marshal(value)
}

// Itemize returns the lines of a flaw: the YAML parser reports all repeated keys in one error.
func Itemize(flaw error) []string {
	if repeated := (*goyaml.TypeError)(nil); errors.As(flaw, &repeated) {
		return repeated.Errors
	}
	return []string{flaw.Error()}
}
