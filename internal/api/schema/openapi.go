package schema

import (
	"compress/gzip"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"io"
	"strings"
)

var (
	//go:embed data/openapi-v2.tsv.gz
	openAPIV2 string
	//go:embed data/openapi-v3.tsv.gz
	openAPIV3 string
)

// Dialect is a version of OpenAPI. Its value is what a reference puts before the name of a definition.
type Dialect string

// The dialects.
const (
	V2 Dialect = "#/definitions/"
	V3 Dialect = "#/components/schemas/"
)

// Version returns the dialect's number.
func (d Dialect) Version() int {
	if d == V2 {
		return 2
	}
	return 3
}

// Definitions returns, by name, the JSON of those roots that are known and of all they refer to. The kinds
// among them do not yet say which group and version they are. It unpacks about a megabyte, which the result
// keeps alive.
func Definitions(dialect Dialect, roots []string) (map[string]string, error) {
	packed := openAPIV3
	if dialect == V2 {
		packed = openAPIV2
	}
	var table strings.Builder
	table.Grow(6 * len(packed))
	r, err := gzip.NewReader(strings.NewReader(packed))
	if err == nil {
		_, err = io.Copy(&table, r)
	}
	if err != nil {
		return nil, fmt.Errorf("unpack the OpenAPI definitions: %w", err)
	}
	return reachable(rows(table.String()), `"$ref":"`+string(dialect), roots), nil
}

// Digest changes whenever a definition does.
func Digest() [sha256.Size]byte { return sha256.Sum256([]byte(openAPIV3)) }
