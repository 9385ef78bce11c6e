// Command prefixed runs a client that ignores the path in its server's URL, and so could not reach a workspace. The client
// gets a kubeconfig for a proxy on loopback, which adds the path of the server in KUBECONFIG.
//
//	go run ./e2e/prefixed PROGRAM ARGUMENT...
package main

import (
	"crypto/rand"
	"errors"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

func main() {
	if err := run(os.Getenv("KUBECONFIG"), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(kubeconfig string, command []string) error {
	if kubeconfig == "" || len(command) == 0 {
		return errors.New("usage: KUBECONFIG=FILE prefixed PROGRAM ARGUMENT")
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	asUser, userErr := proxyTo(config)
	asSent, err := proxyTo(rest.AnonymousClientConfig(config))
	if err := errors.Join(userErr, err); err != nil {
		return err
	}
	// The token stands for the kubeconfig's credentials. Any other, or none, is for the server to judge.
	token := rand.Text()
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			asSent.ServeHTTP(w, r)
			return
		}
		r.Header.Del("Authorization")
		asUser.ServeHTTP(w, r)
	}))
	defer front.Close()

	dir, err := os.MkdirTemp("", "prefixed")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	kubeconfig = filepath.Join(dir, "kubeconfig")
	if err := clientcmd.WriteToFile(api.Config{
		Clusters:       map[string]*api.Cluster{"proxy": {Server: front.URL, InsecureSkipTLSVerify: true}},
		AuthInfos:      map[string]*api.AuthInfo{"proxy": {Token: token}},
		Contexts:       map[string]*api.Context{"proxy": {Cluster: "proxy", AuthInfo: "proxy"}},
		CurrentContext: "proxy",
	}, kubeconfig); err != nil {
		return err
	}
	client := exec.Command(command[0], command[1:]...)
	client.Env, client.Stdout, client.Stderr = append(os.Environ(), "KUBECONFIG="+kubeconfig), os.Stdout, os.Stderr
	return client.Run()
}

func proxyTo(config *rest.Config) (http.Handler, error) {
	server, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	config.DisableCompression = true
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport, err = rest.TransportFor(config)
	return proxy, err
}
