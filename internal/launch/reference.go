package launch

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Reference runs the etcd and kube-apiserver found in binDir, with their data and keys in dataDir, and
// returns once they are ready. Flags go last on kube-apiserver's command line. Making the keys does not
// count towards Ready.
func Reference(ctx context.Context, binDir, dataDir string, flags ...string) (*Server, error) {
	return ReferenceOn(ctx, binDir, dataDir, "", flags...)
}

// ReferenceOn is Reference on a store that is already running: an etcd at an http:// URL, or PostgreSQL,
// for which it runs the kine in binDir.
func ReferenceOn(ctx context.Context, binDir, dataDir, storeURL string, flags ...string) (*Server, error) {
	dataDir, err := filepath.Abs(dataDir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return nil, err
	}
	if err := writeKeys(dataDir); err != nil {
		return nil, fmt.Errorf("make the reference's keys: %w", err)
	}
	ports, err := freePorts(3)
	if err != nil {
		return nil, err
	}
	apiPort, store, peer := ports[0], "127.0.0.1:"+ports[1], "127.0.0.1:"+ports[2]
	if i := slices.Index(flags, "--secure-port"); i >= 0 && i+1 < len(flags) {
		apiPort = flags[i+1]
	}
	kubeconfig := filepath.Join(dataDir, "kubeconfig")
	if err := clientcmd.WriteToFile(referenceKubeconfig(dataDir, apiPort), kubeconfig); err != nil {
		return nil, err
	}
	return launch(ctx, kubeconfig, func(ctx context.Context, s *Server) error {
		var err error
		switch address, isEtcd := strings.CutPrefix(storeURL, "http://"); {
		case isEtcd:
			store = address
		case storeURL == "":
			err = s.start(filepath.Join(binDir, "etcd"), etcdFlags(dataDir, "http://"+store, "http://"+peer)...)
		default:
			err = s.start(filepath.Join(binDir, "kine"), "--listen-address", store, "--endpoint", storeURL, "--metrics-bind-address", "0")
		}
		if err != nil {
			return err
		}
		if err := s.await(ctx, "etcd", func() error { return probePort(store) }); err != nil {
			return err
		}
		args := append(apiserverFlags(dataDir, "http://"+store, apiPort), flags...)
		return s.start(filepath.Join(binDir, "kube-apiserver"), args...)
	})
}

func etcdFlags(dir, clientURL, peerURL string) []string {
	return []string{
		"--data-dir", filepath.Join(dir, "etcd"),
		"--quota-backend-bytes", "8000000000",
		"--listen-client-urls", clientURL,
		"--advertise-client-urls", clientURL,
		"--listen-peer-urls", peerURL,
		"--initial-advertise-peer-urls", peerURL,
		"--initial-cluster", "default=" + peerURL,
	}
}

func apiserverFlags(dir, storeURL, port string) []string {
	return []string{
		"--etcd-servers", storeURL,
		"--bind-address", "127.0.0.1",
		"--secure-port", port,
		// The endpoints of the kubernetes Service may not hold a loopback address.
		"--advertise-address", "127.0.0.1",
		"--endpoint-reconciler-type", "none",
		"--tls-cert-file", filepath.Join(dir, "server.crt"),
		"--tls-private-key-file", filepath.Join(dir, "server.key"),
		"--client-ca-file", filepath.Join(dir, "ca.crt"),
		"--authorization-mode", "Node,RBAC",
		"--enable-admission-plugins", "NodeRestriction",
		"--allow-privileged",
		"--service-cluster-ip-range", "10.96.0.0/12",
		"--service-account-issuer", "https://kubernetes.default.svc",
		"--service-account-key-file", filepath.Join(dir, "sa.key"),
		"--service-account-signing-key-file", filepath.Join(dir, "sa.key"),
	}
}

func referenceKubeconfig(dir, port string) clientcmdapi.Config {
	return clientcmdapi.Config{
		CurrentContext: "reference",
		Contexts:       map[string]*clientcmdapi.Context{"reference": {Cluster: "reference", AuthInfo: "admin"}},
		Clusters: map[string]*clientcmdapi.Cluster{"reference": {
			Server:               "https://127.0.0.1:" + port,
			CertificateAuthority: filepath.Join(dir, "ca.crt"),
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"admin": {
			ClientCertificate: filepath.Join(dir, "admin.crt"),
			ClientKey:         filepath.Join(dir, "admin.key"),
		}},
	}
}

// freePorts holds all the ports at once, so that they differ.
func freePorts(n int) ([]string, error) {
	var ports []string
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, fmt.Errorf("find a free port: %w", err)
		}
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}

func probePort(address string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}
