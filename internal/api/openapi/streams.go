package openapi

import (
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/kind"
)

// addStream describes a stream under the ids that generated clients have for it. Its answer has no definition.
func (r *resource) addStream(one target, s *kind.Stream) {
	t := one.under(s.Name, subject{GroupVersionKind: metav1.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: s.Kind}})
	targets := []target{t}
	if s.Subpaths {
		targets = append(targets, target{t.path + "/{path}", t.id + "WithPath", t.phrase, t.subject})
	}
	for _, t := range targets {
		for _, m := range [][2]string{{"get", "get"}, {"post", "create"}, {"put", "update"}, {"patch", "patch"}, {"delete", "delete"}} {
			if !slices.Contains(s.Verbs, m[1]) {
				continue
			}
			v, id := verb{m[0], "connect", "connect", []int{http.StatusOK}, streamQuery(s.Name)}, capital(m[0])+t.id
			description := "Connect to " + t.phrase + "."
			if s.Options == nil && m[0] == "get" {
				v.name, v.action, id, description = "read", "get", t.id, "Read "+t.phrase+"."
			}
			r.operations = append(r.operations, operation{
				verb: v, path: t.path, subject: t.subject, tag: r.group + "_" + r.Version, description: description,
				id: v.name + capital(r.group) + capital(r.Version) + id,
			})
		}
	}
}

func streamQuery(name string) string {
	return map[string]string{
		"log":         "container follow insecureSkipTLSVerifyBackend limitBytes previous sinceSeconds tailLines timestamps",
		"exec":        "command container stderr stdin stdout tty",
		"attach":      "container stderr stdin stdout tty",
		"portforward": "ports",
	}[name]
}

func describeStreamQuery(name string) (dataType, description string) {
	switch name {
	case "command":
		return "string", "The command and its arguments, one in each such parameter."
	case "container":
		return "string", "The container, unless the Pod has only one."
	case "follow":
		return "boolean", "Goes on sending the log as it grows."
	case "insecureSkipTLSVerifyBackend":
		return "boolean", "Takes the log from a kubelet whose certificate cannot be verified."
	case "limitBytes":
		return "integer", "The most bytes to send."
	case "ports":
		return "string", "The ports to forward over a WebSocket, divided by commas."
	case "previous":
		return "boolean", "Sends the log of the container's previous run."
	case "sinceSeconds":
		return "integer", "Leaves out the lines that are older than this."
	case "stderr", "stdin", "stdout":
		return "boolean", "Joins this stream of the process."
	case "tailLines":
		return "integer", "Begins so many lines before the end."
	case "timestamps":
		return "boolean", "Puts the time before each line."
	case "tty":
		return "boolean", "Gives the process a terminal."
	}
	return "string", ""
}
