package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const etcdHelp = `This is Keelson, standing in for etcd under controller-runtime's envtest; see "keelson envtest --help".
It keeps the folder in which Keelson's stand-in for kube-apiserver stores its data, and does not speak etcd's protocol.
`

const (
	// folderPath is where the stand-in for etcd answers with the path of its folder.
	folderPath = "/keelson/v1/envtest-folder"
	// etcdPatience bounds that exchange, on both sides.
	etcdPatience = 10 * time.Second

	useRealEtcd = "set TEST_ASSET_ETCD to the path of a real etcd"
)

// etcdFlagsWithoutEffect are about peers, speed, size and logging, none of which a folder has.
func etcdFlagsWithoutEffect() []string {
	return strings.Fields(`advertise-client-urls listen-peer-urls initial-advertise-peer-urls initial-cluster initial-cluster-state
		initial-cluster-token name unsafe-no-fsync quota-backend-bytes snapshot-count heartbeat-interval election-timeout
		max-txn-ops log-level log-outputs logger debug`)
}

func runEtcd(ctx context.Context, settings []setting, tell func(string)) error {
	folder, addresses := "default.etcd", []string{}
	for _, s := range settings {
		switch {
		case s.name == "data-dir":
			folder = s.value
		case s.name == "listen-client-urls":
			addresses = append(addresses, s.items()...)
		case !slices.Contains(etcdFlagsWithoutEffect(), s.name):
			tell(fmt.Sprintf("--%s is ignored; if the suite depends on it, %s", s.name, useRealEtcd))
		}
	}
	if len(addresses) == 0 {
		addresses = []string{"http://localhost:2379"}
	}
	folder, err := filepath.Abs(folder)
	if err != nil {
		return err
	}

	server := &http.Server{Handler: etcdHandler(folder, tell), ReadHeaderTimeout: etcdPatience, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	defer server.Close()
	ended := make(chan error, len(addresses))
	for _, address := range addresses {
		parsed, err := url.Parse(address)
		if err != nil || parsed.Scheme != "http" || parsed.Port() == "" {
			return errors.New("--listen-client-urls takes only http://HOST:PORT here; for anything else, " + useRealEtcd)
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", parsed.Host)
		if err != nil {
			return err
		}
		go func() { ended <- server.Serve(listener) }()
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-ended:
		return err
	}
}

func etcdHandler(folder string, tell func(string)) http.Handler {
	const refusal = "this is Keelson's stand-in, which does not speak etcd's protocol; " + useRealEtcd
	tellOnce := sync.OnceFunc(func() { tell("a client of etcd was turned away: " + refusal) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/health":
			_, _ = io.WriteString(w, `{"health":"true"}`)
		case r.URL.Path == folderPath:
			_, _ = io.WriteString(w, folder)
		case strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc"):
			tellOnce()
			const unimplemented = "12"
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set("Grpc-Status", unimplemented)
			w.Header().Set("Grpc-Message", refusal)
		default:
			http.Error(w, refusal, http.StatusNotImplemented)
		}
	})
}

// etcdFolder asks the etcd at a URL for its folder. It returns "" for a real one.
func etcdFolder(ctx context.Context, server *url.URL) (string, error) {
	if server.Scheme != "http" {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, etcdPatience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+server.Host+folderPath, nil)
	if err != nil {
		return "", err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", fmt.Errorf("reach --etcd-servers: %w; start etcd first", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", nil
	}
	const longestPath = 32 << 10
	folder, err := io.ReadAll(io.LimitReader(response.Body, longestPath))
	if err != nil || !filepath.IsAbs(string(folder)) {
		return "", fmt.Errorf("%s, in --etcd-servers, is neither etcd nor Keelson's stand-in for it", server.Host)
	}
	return string(folder), nil
}
