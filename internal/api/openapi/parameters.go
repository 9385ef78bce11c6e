package openapi

import "strings"

// parameter is a value in a request's path or query.
type parameter struct {
	name, in, dataType, description string
}

// pathParameters returns the parameters that all operations on a path share.
func pathParameters(path string) []parameter {
	var all []parameter
	if strings.Contains(path, "{name}") {
		all = append(all, parameter{"name", "path", "string", "The name of the object."})
	}
	if strings.Contains(path, "{namespace}") {
		all = append(all, parameter{"namespace", "path", "string", "The namespace of the object."})
	}
	if strings.Contains(path, "{path}") {
		all = append(all, parameter{"path", "path", "string", "The path to ask the target for."})
	}
	return append(all, queryParameters("pretty")...)
}

// queryParameters describes a list of names that spaces divide.
func queryParameters(names string) []parameter {
	var all []parameter
	for name := range strings.FieldsSeq(names) {
		dataType, description := describeQuery(name)
		all = append(all, parameter{name, "query", dataType, description})
	}
	return all
}

func describeQuery(name string) (dataType, description string) {
	switch name {
	case "allowWatchBookmarks":
		return "boolean", "Lets a watch send BOOKMARK events, which carry only a resourceVersion."
	case "continue":
		return "string", "The token from the previous page of the same list."
	case "dryRun":
		return "string", "With All, every step runs but nothing is stored."
	case "fieldManager":
		return "string", "Who makes the change, as recorded in managedFields. An apply must give one."
	case "fieldSelector":
		return "string", "Selects objects by their fields."
	case "fieldValidation":
		return "string", "What to do about unknown and duplicate fields: Ignore, Warn (the default) or Strict."
	case "force":
		return "boolean", "Makes an apply take over the fields that other managers own."
	case "gracePeriodSeconds":
		return "integer", "How long the object may stay before it is removed."
	case "labelSelector":
		return "string", "Selects objects by their labels."
	case "limit":
		return "integer", "The most objects on one page."
	case "orphanDependents":
		return "boolean", "Deprecated: use propagationPolicy."
	case "pretty":
		return "string", "With true, a JSON answer is indented."
	case "propagationPolicy":
		return "string", "What becomes of the dependents: Orphan, Background or Foreground."
	case "resourceVersion":
		return "string", "The version to list at, or to watch from."
	case "resourceVersionMatch":
		return "string", "How to read resourceVersion: Exact or NotOlderThan."
	case "sendInitialEvents":
		return "boolean", "Starts a watch with the present objects, followed by a bookmark."
	case "timeoutSeconds":
		return "integer", "How long the request may last."
	case "watch":
		return "boolean", "Streams the changes instead of listing."
	default:
		return describeStreamQuery(name)
	}
}
