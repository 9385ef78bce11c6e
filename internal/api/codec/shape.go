package codec

import (
	"bytes"
	"fmt"

	"github.com/keelson-io/keelson/internal/skim"
)

const (
	// maxDepth is well under the 10,000 levels that Go clients read, so that an object stays readable
	// inside a list or a table.
	maxDepth = 1000
	// maxContainers bounds the memory that a body of empty objects, a few bytes each, can claim.
	maxContainers = 200_000
)

// checkShape refuses JSON that nests too deeply or has too many objects and arrays.
func checkShape(data []byte) error {
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= maxDepth {
		return nil
	}
	depth, containers := 0, 0
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			i = skim.ClosingQuote(data, i)
		case '}', ']':
			depth--
		case '{', '[':
			if depth++; depth > maxDepth {
				return fmt.Errorf("the object nests more than %d levels deep; flatten it", maxDepth)
			}
			if containers++; containers > maxContainers {
				return fmt.Errorf("the object holds more than %d maps and lists; split it", maxContainers)
			}
		}
	}
	return nil
}
