package authz

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/kind"
)

// fromRoot goes before those of the root's names that a workspace has too, such as a service account's or a node's.
const fromRoot = "root:"

// Visitor returns who a user of the root is in the named workspace, and when that lapses although the root has not changed.
//
// Members of system:masters are themselves. Anyone else has what the workspace's bindings give their name and groups. The
// root adds standing there by two verbs on the Workspace: "access" makes them one of its authenticated users, who may read
// discovery, and "admin" one of its masters too.
func (c *Chain) Visitor(ctx context.Context, root kind.Reader, who user.Info, workspace string) (_ user.Info, until time.Time, err error) {
	if slices.Contains(who.GetGroups(), user.SystemPrivilegedGroup) {
		return who, until, nil
	}
	visitor := &user.DefaultInfo{Name: abroad(who.GetName()), UID: who.GetUID(), Extra: who.GetExtra()}
	for _, group := range who.GetGroups() {
		visitor.Groups = append(visitor.Groups, abroad(group))
	}
	for _, verb := range [...]string{"admin", "access"} {
		answer := c.Authorize(ctx, root, authorizer.AttributesRecord{
			User: who, Verb: verb, ResourceRequest: true, APIGroup: "keelson.dev", APIVersion: "v1", Resource: "workspaces", Name: workspace,
		})
		if until = Sooner(until, answer.Until); answer.Err != nil {
			return nil, until, answer.Err
		}
		if answer.Allowed() {
			if verb == "admin" {
				visitor.Groups = append(visitor.Groups, user.SystemPrivilegedGroup)
			}
			visitor.Groups = append(visitor.Groups, user.AllAuthenticated)
			break
		}
	}
	return visitor, until, nil
}

func abroad(name string) string {
	if strings.HasPrefix(name, "system:") {
		return fromRoot + name
	}
	return name
}
