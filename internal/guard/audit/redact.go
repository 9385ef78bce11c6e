package audit

import (
	"bytes"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// redacted stands for a value that is left out. It is valid base64, so a Secret that holds it still decodes.
const redacted = "REDACTED"

// isConfidential reports whether a request's objects hold a token or the values of a Secret.
func isConfidential(a authorizer.Attributes) bool {
	switch a.GetResource() {
	case "secrets":
		return a.GetAPIGroup() == ""
	case "serviceaccounts":
		return a.GetSubresource() == "token"
	case "tokenreviews":
		return true
	}
	return false
}

func isConfidentialKind(kind any) bool {
	return kind == "Secret" || kind == "SecretList" || kind == "TokenRequest" || kind == "TokenReview"
}

// isPublic lists what is kept of a confidential object, list or patch. Naming what to keep, and not what to
// drop, also covers misspelt fields, and the annotations in which tools keep a copy of the whole object.
func isPublic(path string) bool {
	switch strings.TrimPrefix(path, "items.") {
	case "apiVersion", "kind", "type", "immutable",
		"metadata.name", "metadata.generateName", "metadata.namespace", "metadata.uid", "metadata.resourceVersion",
		"metadata.generation", "metadata.creationTimestamp", "metadata.deletionTimestamp", "metadata.deletionGracePeriodSeconds",
		"metadata.labels", "metadata.ownerReferences", "metadata.finalizers", "metadata.managedFields",
		"metadata.continue", "metadata.remainingItemCount",
		"spec.audiences", "spec.expirationSeconds", "spec.boundObjectRef", "status.expirationTimestamp",
		"status.authenticated", "status.user", "status.audiences",
		"op", "path", "from",
		"dryRun", "gracePeriodSeconds", "orphanDependents", "preconditions", "propagationPolicy":
		return true
	}
	return false
}

// redactJSON returns a body without its confidential values, or nil if it is no JSON. Even a body that is not
// confidential may be a Secret that was sent to the wrong path, or hold one as a part.
func redactJSON(body []byte, confidential, omitManagedFields bool) []byte {
	mentions := func(text string) bool { return bytes.Contains(body, []byte(text)) }
	if !confidential && !omitManagedFields && !mentions(`"Secret`) && !mentions(`"Token`) && !mentions(`\u00`) {
		return body
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return nil
	}
	if omitManagedFields {
		dropManagedFields(value)
	}
	if confidential {
		value = keepPublic(value, "")
	}
	body, _ = json.Marshal(redactParts(value)) // It came from JSON.
	return body
}

// keepPublic replaces each value that is not public, and keeps the keys. A list adds nothing to a path.
func keepPublic(value any, path string) any {
	if value == nil || isPublic(path) {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			value[key] = keepPublic(member, strings.TrimPrefix(path+"."+key, "."))
		}
		return value
	case []any:
		for i, item := range value {
			value[i] = keepPublic(item, path)
		}
		return value
	}
	return redacted
}

// redactParts finds confidential objects at any depth.
func redactParts(value any) any {
	switch value := value.(type) {
	case map[string]any:
		if isConfidentialKind(value["kind"]) && !isReference(value) {
			return keepPublic(value, "")
		}
		if applied, _ := value[corev1.LastAppliedConfigAnnotation].(string); strings.Contains(applied, `"Secret"`) {
			value[corev1.LastAppliedConfigAnnotation] = redacted
		}
		for key, member := range value {
			value[key] = redactParts(member)
		}
	case []any:
		for i, item := range value {
			value[i] = redactParts(item)
		}
	}
	return value
}

// isReference reports whether a map with a kind only names an object, as the one in an Event does.
func isReference(object map[string]any) bool {
	naming := []string{
		"apiGroup", "apiVersion", "group", "version", "kind", "namespace", "name", "uid", "resourceVersion", "fieldPath",
		"controller", "blockOwnerDeletion",
	}
	for key := range object {
		if !slices.Contains(naming, key) {
			return false
		}
	}
	return true
}

func dropManagedFields(value any) {
	object, _ := value.(map[string]any)
	metadata, _ := object["metadata"].(map[string]any)
	delete(metadata, "managedFields")
	items, _ := object["items"].([]any)
	for _, item := range items {
		dropManagedFields(item)
	}
}

// redactStatus keeps of a refusal what no rule or webhook has worded: those may quote the object.
func redactStatus(status *metav1.Status) {
	if status.Message != "" {
		status.Message = redacted
	}
	if status.Details != nil {
		status.Details.Causes = nil
	}
}

// redactQuery hides the value of each parameter that is named like a credential. The server reads none of
// them, but a client may not know that.
func redactQuery(uri string) string {
	path, query, found := strings.Cut(uri, "?")
	if !found {
		return uri
	}
	parameters := strings.Split(query, "&")
	for i, parameter := range parameters {
		written, _, _ := strings.Cut(parameter, "=")
		name, err := url.QueryUnescape(written)
		named := func(word string) bool { return strings.Contains(strings.ToLower(name), word) }
		if err != nil || slices.ContainsFunc([]string{"token", "secret", "password", "authorization"}, named) {
			parameters[i] = written + "=" + redacted
		}
	}
	return path + "?" + strings.Join(parameters, "&")
}
