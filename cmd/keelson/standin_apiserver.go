package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/filelock"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/sqlite"
)

// controllersVariable takes what serve's --controllers does.
const controllersVariable = "KEELSON_ENVTEST_CONTROLLERS"

const apiserverHelp = `This is Keelson, standing in for kube-apiserver under controller-runtime's envtest; see "keelson envtest --help".
It takes the flags that envtest passes and those of "keelson serve", and names each flag that it has to ignore.
The built-in controllers are off, unless ` + controllersVariable + ` is * or names some.
`

func runAPIServer(ctx context.Context, settings []setting, tell func(string)) error {
	var certificate *tls.Certificate
	var database string
	command := serveCommand(func(ctx context.Context, config keelson.Config, open opener, _ io.Writer) error {
		config.DataDir, config.Certificate = "", certificate
		if database != "" {
			open = func(ctx context.Context) (storage.Log, error) { return openEnvtestDatabase(ctx, database) }
		}
		return serve(ctx, config, open, io.Discard)
	})

	a, err := translate(settings, os.Getenv(controllersVariable), func(name string) bool { return command.Flags().Lookup(name) != nil })
	if err != nil {
		return err
	}
	for _, notice := range a.notices {
		tell(notice)
	}
	if certificate, err = a.certificate(); err != nil {
		return err
	}
	database, store, err := a.store(ctx)
	if err != nil {
		return err
	}
	if store != "" {
		a.pass("storage", store)
	}
	command.SilenceUsage, command.SilenceErrors = true, true
	command.SetArgs(a.args)
	return command.ExecuteContext(ctx)
}

// certificate loads the serving certificate that envtest has made, and that its clients trust alone.
func (a *apiserver) certificate() (*tls.Certificate, error) {
	certFile, keyFile := a.given["tls-cert-file"], a.given["tls-private-key-file"]
	if certFile == "" && keyFile == "" {
		certFile, keyFile = filepath.Join(a.given["cert-dir"], "apiserver.crt"), filepath.Join(a.given["cert-dir"], "apiserver.key")
	}
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("load the serving certificate: %w; put apiserver.crt and apiserver.key into --cert-dir as envtest does, "+
			"or give both --tls-cert-file and --tls-private-key-file", err)
	}
	return &certificate, nil
}

// store returns where the data goes: a file in the folder of the stand-in for etcd, or else a value for --storage.
func (a *apiserver) store(ctx context.Context) (database, store string, err error) {
	var first *url.URL
	var hosts []string
	for _, address := range a.etcdServers {
		server, err := url.Parse(address)
		if err != nil || server.Host == "" || server.Scheme != "http" && server.Scheme != "https" {
			return "", "", errors.New("--etcd-servers takes URLs such as http://127.0.0.1:2379")
		}
		first, hosts = cmp.Or(first, server), append(hosts, server.Host)
	}
	if first == nil {
		return "", "", errors.New(`--etcd-servers is missing; outside envtest, run "keelson serve"`)
	}
	prefix := strings.Trim(a.given["etcd-prefix"], "/")
	folder, err := etcdFolder(ctx, first)
	if folder != "" || err != nil {
		return filepath.Join(folder, "keelson-"+url.PathEscape(prefix)+".db"), "", err
	}
	files := url.Values{}
	for parameter, flag := range map[string]string{"cacert": "etcd-cafile", "cert": "etcd-certfile", "key": "etcd-keyfile"} {
		if file := a.given[flag]; file != "" {
			files.Set(parameter, file)
		}
	}
	// The prefix is not the one given, where a real kube-apiserver may have left keys of its own format.
	location := url.URL{Scheme: "etcd", Host: strings.Join(hosts, ","), Path: "/keelson-" + prefix, RawQuery: files.Encode()}
	return "", location.String(), nil
}

// openEnvtestDatabase does without syncing, as envtest tells etcd to.
func openEnvtestDatabase(ctx context.Context, path string) (storage.Log, error) {
	log, err := sqlite.OpenUnsynced(ctx, path)
	if held, ok := errors.AsType[*filelock.HeldError](err); ok {
		return nil, fmt.Errorf("the data of this etcd is %w, and the stand-in for etcd serves one API server at a time; "+
			"give each its own --etcd-prefix, or to share data, %s", held, useRealEtcd)
	} else if err != nil {
		return nil, err
	}
	return log, nil
}
