// Package spelling checks the formats of names. Objects are full of those, and the library's checks are regular
// expressions. These pass the usual spelling by a loop, and leave every other verdict, and the wording, to the library.
package spelling

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Label is content.IsDNS1123Label.
func Label(value string) []string {
	if len(value) <= content.DNS1123LabelMaxLength && plainWord(value) {
		return nil
	}
	return content.IsDNS1123Label(value)
}

// Subdomain is content.IsDNS1123Subdomain.
func Subdomain(value string) []string {
	if len(value) <= content.DNS1123SubdomainMaxLength && plainWords(value) {
		return nil
	}
	return content.IsDNS1123Subdomain(value)
}

// LabelKey is content.IsLabelKey.
func LabelKey(value string) []string {
	prefix, name, prefixed := strings.Cut(value, "/")
	if prefixed && len(prefix) <= content.DNS1123SubdomainMaxLength && plainWords(prefix) && plainName(name) || plainName(value) {
		return nil
	}
	return content.IsLabelKey(value)
}

// LabelValue is content.IsLabelValue.
func LabelValue(value string) []string {
	if value == "" || plainName(value) {
		return nil
	}
	return content.IsLabelValue(value)
}

// PortName is validation.IsValidPortName.
func PortName(value string) []string {
	const longest = 15
	if len(value) <= longest && plainWord(value) && value[0] >= 'a' && !strings.Contains(value, "--") {
		return nil
	}
	return validation.IsValidPortName(value)
}

func lowerOrDigit(c byte) bool { return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' }

// plainWord reports whether s is lower-case letters and digits, with dashes only between them.
func plainWord(s string) bool {
	for i := range len(s) {
		if c := s[i]; !lowerOrDigit(c) && (c != '-' || i == 0 || i == len(s)-1) {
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

// plainName reports whether s is at most 63 letters and digits, with dashes, underscores and dots only between them.
func plainName(s string) bool {
	for i := range len(s) {
		c := s[i]
		if !lowerOrDigit(c) && (c < 'A' || c > 'Z') && (c != '-' && c != '_' && c != '.' || i == 0 || i == len(s)-1) {
			return false
		}
	}
	return s != "" && len(s) <= content.LabelValueMaxLength
}
