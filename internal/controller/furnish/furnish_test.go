package furnish_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/keelson-io/keelson/internal/controller"
	"github.com/keelson-io/keelson/internal/controller/controllertest"
	"github.com/keelson-io/keelson/internal/controller/furnish"
)

const (
	account = "/api/v1/namespaces/%s/serviceaccounts/default"
	rootCA  = "/api/v1/namespaces/%s/configmaps/kube-root-ca.crt"
)

func TestEveryNamespaceGetsBothObjectsAndGetsThemBack(t *testing.T) {
	t.Parallel()
	c := controllertest.Start(t, "serviceaccount", "root-ca-cert-publisher")
	c.Create("/api/v1/namespaces", "metadata: {name: new}")
	for _, namespace := range []string{"default", "kube-system", "kube-public", "kube-node-lease", "new"} {
		for _, format := range []string{account, rootCA} {
			path := fmt.Sprintf(format, namespace)
			c.Await(path, "metadata.namespace", namespace)
			c.Delete(path)
			c.Await(path, "metadata.namespace", namespace)
		}
		want := fmt.Sprintf(`{"ca.crt":%q}`, c.RESTConfig().CAData)
		c.Await(fmt.Sprintf(rootCA, namespace), "data", want)
	}
}

func TestAWrongCertificateIsCorrectedUnlessTheManagerPublishedIt(t *testing.T) {
	t.Parallel()
	c := controllertest.Start(t, "none")
	publish := func(namespace, manager, certificate string) {
		c.Create("/api/v1/namespaces/"+namespace+"/configmaps?fieldManager="+manager,
			"{metadata: {name: kube-root-ca.crt}, data: {ca.crt: "+certificate+"}}")
	}
	publish("default", "user", "wrong")
	publish("kube-system", "kube-controller-manager", "theirs")
	publish("kube-public", "user", "ours-and-more")

	server, requests := c.Proxy(), make(chan string, 100)
	c.Run(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		server.ServeHTTP(w, r)
		requests <- r.Method + " " + r.URL.Path
	}), func(env controller.Env) controller.Controller { return furnish.RootCA(env, "ours") })
	c.Await(fmt.Sprintf(rootCA, "default"), "data", `{"ca.crt":"ours"}`)

	for namespace, want := range map[string]string{"kube-system": "theirs", "kube-public": "ours-and-more"} {
		// A second look at the object begins only after the first has had its effect.
		path := fmt.Sprintf(rootCA, namespace)
		for looks := 0; looks < 2; {
			c.Patch(path, fmt.Sprintf(`{"metadata":{"labels":{"look":"%d"}}}`, looks))
			if <-requests == "GET "+path {
				looks++
			}
		}
		c.Await(path, "data", fmt.Sprintf(`{"ca.crt":%q}`, want))
	}
}
