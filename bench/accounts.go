package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/client-go/rest"
)

const rbacPath = "/apis/rbac.authorization.k8s.io/v1"

func binding(name, roleKind, role string) string {
	return fmt.Sprintf(`{"metadata":{"name":%[1]q},"roleRef":{"kind":%[2]q,"name":%[3]q},`+
		`"subjects":[{"kind":"ServiceAccount","name":%[1]q,"namespace":%[4]q}]}`, name, roleKind, role, loneNamespace)
}

// connectAs opens a connection for a new service account that may do anything. All such accounts get the same priority level.
func (s *session) connectAs(ctx context.Context, name string) (*client, error) {
	grant := postJSON(rbacPath+"/clusterrolebindings", binding(name, "ClusterRole", "cluster-admin"))
	return s.connectAccount(ctx, name, "json", 1, grant)
}

// connectAsUser opens the callers' connections for a service account that has a Role in each namespace of the workloads, and no more.
func (s *session) connectAsUser(ctx context.Context) (*client, error) {
	const role = `{"metadata":{"name":"user"},"rules":[
{"apiGroups":[""],"resources":["configmaps","pods","pods/status"],"verbs":["get","list","watch","create","patch"]},
{"apiGroups":["coordination.k8s.io"],"resources":["leases"],"verbs":["update"]},
{"apiGroups":["bench.example"],"resources":["apps","apps/status"],"verbs":["list","create","patch"]}]}`
	var grants []request
	for _, namespace := range []string{mainNamespace, watchedNamespace, loneNamespace} {
		in := rbacPath + "/namespaces/" + namespace
		grants = append(grants, postJSON(in+"/roles", role), postJSON(in+"/rolebindings", binding("user", "Role", "user")))
	}
	return s.connectAccount(ctx, "user", s.client.encoding.name, s.connections, grants...)
}

// connectAccount returns once the last of the grants is in force, which must allow a list of ConfigMaps in the lone namespace.
func (s *session) connectAccount(ctx context.Context, name, encoding string, connections int, grants ...request) (*client, error) {
	accounts := collection(loneNamespace, "serviceaccounts")
	for _, r := range append(grants, postJSON(accounts, fmt.Sprintf(`{"metadata":{"name":%q}}`, name))) {
		if err := s.client.do(ctx, 0, r); err != nil {
			return nil, err
		}
	}
	var answer struct{ Status struct{ Token string } }
	if err := s.client.decode(ctx, postJSON(accounts+"/"+name+"/token", `{"spec":{"expirationSeconds":86400}}`), &answer); err != nil {
		return nil, err
	}
	config := rest.AnonymousClientConfig(s.server.Config)
	config.BearerToken = answer.Status.Token
	c, err := connect(ctx, config, encoding, connections)
	for began := time.Now(); err == nil; time.Sleep(probePeriod) {
		if _, refused := c.fetch(ctx, 0, collection(loneNamespace, "configmaps")); refused == nil || time.Since(began) > renewDeadline {
			return c, refused
		}
	}
	return nil, err
}

// decode asks for JSON, whatever the client's encoding.
func (c *client) decode(ctx context.Context, r request, into any) error {
	body, err := c.open(ctx, 0, r, "application/json")
	if err != nil {
		return err
	}
	defer body.Close()
	return json.NewDecoder(body).Decode(into)
}
