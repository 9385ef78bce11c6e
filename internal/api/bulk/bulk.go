// Package bulk serves the routes by which data leaves a server and enters it as a whole: backup, import, and the stream
// of all workspaces.
//
// A backup holds every Secret and the certificate authority, and an import passes admission by. So besides the right
// to the path, which a role for monitoring may have by a wildcard, each asks for every right on every resource.
package bulk

import (
	"context"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/api/httpapi"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/backup"
)

// Paths returns the routes. The stores are the logs as their drivers give them, so that what is sealed stays so,
// and scratch is the folder for a backup on its way out, or "" for the system's.
func Paths(service *rest.Service, stores backup.Stores, scratch string) []httpapi.Path {
	b := &backups{service: service, stores: stores, scratch: scratch}
	return []httpapi.Path{
		{Pattern: "/keelson/v1/backup", Methods: []string{http.MethodGet}, Serve: b.serve, RootOnly: true},
		{Pattern: everywherePath, Methods: []string{http.MethodGet}, Serve: everywhere{service}.serve, RootOnly: true},
		{Pattern: "/keelson/v1/import", Methods: []string{http.MethodPost, http.MethodPatch}, Serve: importer{service}.serve},
	}
}

func requireAdministrator(ctx context.Context, service *rest.Service, c httpapi.Caller, what string) error {
	everything := &authorizer.AttributesRecord{User: c.User, ResourceRequest: true, Verb: "*", APIGroup: "*", APIVersion: "*", Resource: "*"}
	answer := service.Authorizer.Authorize(ctx, service.Reader(c.Workspace), everything)
	if answer.Allowed() || answer.Err != nil {
		return answer.Refusal(everything)
	}
	return rest.Failure(http.StatusForbidden, metav1.StatusReasonForbidden,
		fmt.Sprintf("%s is for administrators, and user %q does not have every right on every resource, as cluster-admin gives",
			what, c.User.GetName()))
}
