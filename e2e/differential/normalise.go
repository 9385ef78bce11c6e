package differential

import (
	"bytes"
	"strings"
	"time"
)

// firstLiveYear divides the times in seeds, which are earlier, from those that a server read from its clock.
const firstLiveYear = 2020

// normalise returns the object in an answer without what two right servers may choose differently, and
// without the fields that s lacks. A value that appears in given came from the client and stays.
func normalise(a answer, s *schema, given []byte) any {
	body := a.decoded()
	n := normaliser{given: given}
	for _, key := range []string{"uid", "name"} {
		// Both turn up in other fields too, such as a Job's labels.
		if value, _ := valueAt(body, place{"metadata", key}).(string); n.chosen(value) {
			n.renames = append(n.renames, [2]string{value, "(" + key + ")"})
		}
	}
	const tokenVolume, suffixLength = "kube-api-access-", 5
	if _, rest, found := bytes.Cut(a.Body, []byte(tokenVolume)); found && len(rest) > suffixLength {
		n.renames = append(n.renames, [2]string{tokenVolume + string(rest[:suffixLength]), tokenVolume + "(suffix)"})
	}
	result := n.object(body, s)
	at := place{"metadata", "managedFields"}
	if entries, ok := valueAt(result, at).([]any); ok {
		return with(result, at, byManager(entries, s))
	}
	return result
}

type normaliser struct {
	given   []byte
	renames [][2]string
}

// chosen reports whether the server, not the client, came up with a value.
func (n *normaliser) chosen(value any) bool {
	return value != "" && !bytes.Contains(n.given, encode(value))
}

// value normalises what lies under a key. The schema is nil where any content is allowed.
func (n *normaliser) value(node any, s *schema, key string) any {
	switch node := node.(type) {
	case object:
		return n.object(node, s)
	case []any:
		if s != nil {
			s = s.Items
		}
		list := make([]any, len(node))
		for i, item := range node {
			list[i] = n.value(item, s, key)
		}
		return list
	}
	switch key {
	case "resourceVersion":
		return "(version)"
	case "clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort", "username", "authentication.kubernetes.io/credential-id",
		"message":
		if node != "None" && n.chosen(node) {
			return "(chosen)"
		}
	}
	if text, ok := node.(string); ok {
		return n.text(text)
	}
	return node
}

func (n *normaliser) object(node object, s *schema) object {
	result := make(object, len(node))
	for key, value := range node {
		if child, known := s.member(key); known {
			result[n.text(key)] = n.value(value, child, key)
		}
	}
	return result
}

func (n *normaliser) text(text string) string {
	if strings.HasSuffix(text, "Z") {
		if moment, err := time.Parse(time.RFC3339, text); err == nil && moment.Year() >= firstLiveYear {
			return "(now)"
		}
	}
	for _, rename := range n.renames {
		text = strings.ReplaceAll(text, rename[0], rename[1])
	}
	return text
}

// member returns the schema of what an object holds under a key, and whether it may hold that key.
func (s *schema) member(key string) (*schema, bool) {
	if s == nil {
		return nil, true
	}
	if len(s.Properties) == 0 {
		return s.Values, true
	}
	property, known := s.Properties[key]
	return property, known
}

// dropUnknownOwnership removes from a set of managed fields, in place, those that the schema lacks.
func dropUnknownOwnership(set any, s *schema) {
	members, _ := set.(object)
	for key, below := range members {
		if name, isField := strings.CutPrefix(key, "f:"); !isField && s != nil {
			dropUnknownOwnership(below, s.Items)
		} else if child, known := s.member(name); known {
			dropUnknownOwnership(below, child)
		} else {
			delete(members, key)
		}
	}
}

// byManager files the entries of managedFields under their owners, since their order means nothing.
func byManager(entries []any, s *schema) object {
	filed := object{}
	for _, entry := range entries {
		dropUnknownOwnership(valueAt(entry, place{"fieldsV1"}), s)
		manager, _ := valueAt(entry, place{"manager"}).(string)
		subresource, _ := valueAt(entry, place{"subresource"}).(string)
		owner := manager + "/" + subresource
		for filed[owner] != nil {
			owner += " again"
		}
		filed[owner] = entry
	}
	return filed
}
