package check

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

// maxSignerName has room for a domain, a slash, and a namespace and a name with a dot between them.
const maxSignerName = content.DNS1123SubdomainMaxLength + 1 +
	content.DNS1123LabelMaxLength + 1 + content.DNS1123SubdomainMaxLength

// SignerName requires the name of a signer of certificates.
func (a At) SignerName(name string) {
	if !a.Present(name != "") {
		return
	}
	domain, path, _ := strings.Cut(name, "/")
	if !strings.Contains(domain, ".") || !eachPart(domain, content.IsDNS1123Label) ||
		!eachPart(path, content.IsDNS1123Subdomain) {
		a.Invalid(name, `must be a domain with a dot, a slash and a name, in lower case, as "example.com/signer" is`)
	}
	if path != "" {
		a.MaxBytes(len(name), maxSignerName)
		a.MaxBytes(len(domain), content.DNS1123SubdomainMaxLength)
	}
}

// eachPart reports whether all that stands between the dots of a name has a format.
func eachPart(name string, format Format) bool {
	for part := range strings.SplitSeq(name, ".") {
		if len(format(part)) > 0 {
			return false
		}
	}
	return true
}
