package servertest

import (
	"encoding/base64"
	"fmt"
	"net/http"

	"k8s.io/client-go/rest"
)

// Workspaces is their collection.
const Workspaces = "/apis/keelson.dev/v1/workspaces"

// NewWorkspace creates a workspace, and returns the server as its administrator knows it.
func (s *Server) NewWorkspace(name string) *Server {
	s.t.Helper()
	s.Must(http.StatusCreated, http.MethodPost, Workspaces, fmt.Sprintf(`{"metadata":{"name":%q}}`, name))
	return s.AdminOf(name)
}

// AdminOf returns the server as a new administrator of a workspace knows it.
func (s *Server) AdminOf(name string) *Server {
	s.t.Helper()
	issued := s.In(name).Must(http.StatusOK, http.MethodPost, "/keelson/v1/credentials", "")
	certificate, _ := base64.StdEncoding.DecodeString(issued.At("certificate")) // As would fail.
	key, _ := base64.StdEncoding.DecodeString(issued.At("key"))
	return s.In(name).As(func(c *rest.Config) { c.CertData, c.KeyData = certificate, key })
}

// In sends the same credentials to a workspace, or with no name to the root.
func (s *Server) In(name string) *Server {
	other := *s
	if other.prefix = ""; name != "" {
		other.prefix = "/clusters/" + name
	}
	return &other
}

// As sends other credentials to the same workspace.
func (s *Server) As(signIn func(*rest.Config)) *Server {
	s.t.Helper()
	other, config := *s, rest.AnonymousClientConfig(s.RESTConfig())
	signIn(config)
	var err error
	if other.Client, err = rest.HTTPClientFor(config); err != nil {
		s.t.Fatal(err)
	}
	return &other
}
