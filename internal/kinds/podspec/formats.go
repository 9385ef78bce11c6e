package podspec

import (
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

// isNamePrefix accepts an object's name, and also one that ends in a dash.
func isNamePrefix(value string) []string { return validation.NameIsDNSSubdomain(value, true) }

func hasNoBacksteps(value string) []string {
	for element := range strings.SplitSeq(value, "/") {
		if element == ".." {
			return []string{"must not contain '..'"}
		}
	}
	return nil
}

// isInnerPath accepts a path that stays inside the directory it starts from.
func isInnerPath(value string) []string {
	if path.IsAbs(value) {
		return []string{"must be a relative path"}
	}
	return hasNoBacksteps(value)
}

// isVolumeFile accepts the path of a file that a node writes into a volume. The node keeps its own entries
// there under names that start with two dots.
func isVolumeFile(value string) []string {
	if strings.HasPrefix(value, "..") {
		return []string{"must not start with '..'"}
	}
	return isInnerPath(value)
}

func checkFileMode(at check.At, name string, mode *int32) {
	if mode != nil && (*mode < 0 || *mode > 0o777) {
		at.Field(name).Invalid(*mode, "must be between 0 and 0777 in octal, which is 511 in decimal")
	}
}
