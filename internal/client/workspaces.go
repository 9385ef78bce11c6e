package client

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
)

// Workspaces is their collection, in the root.
const Workspaces = "/apis/" + keelsonv1.GroupName + "/v1/workspaces"

const workspacePrefix = "/clusters/"

// CheckWorkspaceName keeps a name that no workspace can have out of a path.
func CheckWorkspaceName(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q cannot name a workspace; use up to 63 lower-case letters, digits and inner hyphens", name)
	}
	return nil
}

// WorkspaceURL returns the address of a workspace of the client's server.
func (c *Client) WorkspaceURL(name string) string { return c.root().url + workspacePrefix + name }

// root returns a client for the root of the same server.
func (c *Client) root() *Client {
	if before, _, found := strings.Cut(c.url, workspacePrefix); found {
		return &Client{http: c.http, url: before}
	}
	return c
}

// ExplainWorkspaces words the error of a client that has asked a workspace about workspaces. Others stay as they are.
func (c *Client) ExplainWorkspaces(err error) error {
	if c.root() != c && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)) {
		return fmt.Errorf("%s is a workspace, and only the root has workspaces; use a kubeconfig for %s", c.url, c.root().url)
	}
	return err
}

// Workspace reads one.
func (c *Client) Workspace(ctx context.Context, name string) (*keelsonv1.Workspace, error) {
	w := &keelsonv1.Workspace{}
	return w, c.ExplainWorkspaces(c.Get(ctx, Workspaces+"/"+name, w))
}

// CreateWorkspace returns once a new workspace is ready, and reads it into w.
func (c *Client) CreateWorkspace(ctx context.Context, w *keelsonv1.Workspace) error {
	if err := c.Send(ctx, http.MethodPost, Workspaces, w, w); err != nil {
		return c.ExplainWorkspaces(err)
	}
	there, err := c.awaitWorkspace(ctx, w, func() bool { return w.Status.Phase != keelsonv1.WorkspaceCopying })
	switch {
	case err != nil:
		return fmt.Errorf("wait for the copy %s, which the server goes on making: %w", w.Name, err)
	case !there || w.Status.Phase == keelsonv1.WorkspaceTerminating:
		return fmt.Errorf("the workspace %s has been deleted meanwhile", w.Name)
	case w.Status.Phase == keelsonv1.WorkspaceFailed:
		return fmt.Errorf("the copy has failed: %q; delete the workspace %s before you try again", w.Status.Message, w.Name)
	}
	return nil
}

// DeleteWorkspace returns once the data of a workspace that has been read is gone, and with it the Workspace, unless
// finalizers hold that.
func (c *Client) DeleteWorkspace(ctx context.Context, w *keelsonv1.Workspace) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &w.UID}}
	if err := c.Send(ctx, http.MethodDelete, Workspaces+"/"+w.Name, options, nil); err != nil {
		return err
	}
	there, err := c.awaitWorkspace(ctx, w, func() bool { return w.Status.ID == 0 })
	switch {
	case err != nil:
		return fmt.Errorf("wait for the end of the workspace %s, which the server goes on deleting: %w", w.Name, err)
	case there:
		return fmt.Errorf("the data of the workspace %s is gone, but its name stays taken until these finalizers are removed: %q",
			w.Name, w.Finalizers)
	}
	return nil
}

// awaitWorkspace reads w again until done holds, or it is not there any more.
func (c *Client) awaitWorkspace(ctx context.Context, w *keelsonv1.Workspace, done func() bool) (there bool, err error) {
	for pause := time.Millisecond; !done(); pause = min(2*pause, time.Second/2) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return true, ctx.Err()
		}
		live, err := c.Workspace(ctx, w.Name)
		if apierrors.IsNotFound(err) || err == nil && live.UID != w.UID {
			return false, nil
		} else if err != nil {
			return true, err
		}
		*w = *live
	}
	return true, nil
}

// Credentials are a client certificate and its key, in PEM.
type Credentials struct {
	User        string `json:"user"`
	Certificate []byte `json:"certificate"`
	Key         []byte `json:"key"`
}

// WorkspaceCredentials has a workspace issue those of an administrator. Its own administrators may ask too.
func (c *Client) WorkspaceCredentials(ctx context.Context, name string) (*Credentials, error) {
	issued := &Credentials{}
	return issued, c.root().Send(ctx, http.MethodPost, workspacePrefix+name+"/keelson/v1/credentials", nil, issued)
}
