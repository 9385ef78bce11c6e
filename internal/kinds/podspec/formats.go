package podspec

import (
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

// A Pod is full of names, and the library's checks of them are regular expressions. The three formats
// below pass the usual spelling by a loop, and leave every other verdict, and the wording, to the library.

func isLabel(value string) []string {
	if len(value) <= content.DNS1123LabelMaxLength && plainWord(value) {
		return nil
	}
	return content.IsDNS1123Label(value)
}

func isSubdomain(value string) []string {
	if len(value) <= content.DNS1123SubdomainMaxLength && plainWords(value) {
		return nil
	}
	return content.IsDNS1123Subdomain(value)
}

func isLabelKey(value string) []string {
	prefix, name, prefixed := strings.Cut(value, "/")
	if len(value) <= content.DNS1123LabelMaxLength && plainWords(prefix) && (!prefixed || plainWords(name)) {
		return nil
	}
	return content.IsLabelKey(value)
}

// plainWord reports whether s is lower-case letters and digits, with dashes only between them.
func plainWord(s string) bool {
	for i := range len(s) {
		c := s[i]
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') && (c != '-' || i == 0 || i == len(s)-1) {
			return false
		}
	}
	return s != ""
}

// plainWords reports whether s is plain words with dots between them.
func plainWords(s string) bool {
	for word := range strings.SplitSeq(s, ".") {
		if !plainWord(word) {
			return false
		}
	}
	return true
}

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
