package rest

import (
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// discreet returns an error without what the libraries that parse and merge have quoted of a Secret or a token.
// It goes only to the client that sent those, but clients write errors to their logs.
func (r *Request) discreet(err error) error {
	if err == nil || r.Endpoint.Resource != "secrets" && r.Endpoint.Body.Kind != "TokenReview" {
		return err
	}
	status := classify(err).Status()
	message := withoutQuotation(status.Message)
	if message == status.Message {
		return err
	}
	status = *status.DeepCopy()
	if status.Message = message; status.Details != nil {
		for i := range status.Details.Causes {
			status.Details.Causes[i].Message = withoutQuotation(status.Details.Causes[i].Message)
		}
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// withoutQuotation cuts a message where it begins to print a value, in the syntax of Go or of the YAML parser.
func withoutQuotation(message string) string {
	end := len(message)
	for _, opening := range []string{", got &", "map[", "[]interface", " `", " anchor '", ", key: ", ", value: "} {
		if at := strings.Index(message[:end], opening); at >= 0 {
			end = at
		}
	}
	if end == len(message) {
		return message
	}
	return strings.TrimRight(message[:end], " :") + " (the rest is left out, as it may quote a confidential value)"
}
