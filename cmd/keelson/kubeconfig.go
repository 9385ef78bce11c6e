package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/keelson-io/keelson/internal/history"
)

const (
	signingRequests = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
	// The bounds that the signer sets to a certificate's life.
	shortestTTL, longestTTL = 10 * time.Minute, 365 * day
)

func kubeconfigCommand() *cobra.Command {
	var subject pkix.Name
	var at, valid history.Moment
	ttl := lifespan(30 * day)
	command := &cobra.Command{
		Use:   "kubeconfig (--user NAME | --at MOMENT)",
		Short: "Print a kubeconfig for a new user, or for the past",
		Long: "Print a kubeconfig with a new client certificate. The key is made here and is not sent to the server.\n" +
			"The user has no rights until a RoleBinding grants some. A certificate cannot be revoked: take the rights away instead.\n\n" +
			"With --at, every client that uses the kubeconfig sees the cluster as it was then. Without --user it has your credentials.\n" +
			momentHelp,
		Example: `  keelson kubeconfig --user ann --group developers --ttl 7d >ann.kubeconfig
  kubectl create rolebinding developers --clusterrole edit --group developers
  keelson kubeconfig --at 2h >past.kubeconfig`,
		Args: cobra.NoArgs,
	}
	client, flags := addClientFlags(command), command.Flags()
	flags.StringVar(&subject.CommonName, "user", "", "the user's `name`")
	flags.StringArrayVar(&subject.Organization, "group", nil, "`name` of a group that the user is in; repeat it for several")
	flags.Var(&ttl, "ttl", "how long the certificate lasts, from 10m to 365d")
	flags.Var(momentFlag{&at}, "at", "show the cluster as it was recorded by then")
	flags.Var(momentFlag{&valid}, "valid", "show what held in the world by then; --at is then by default now")

	command.RunE = func(command *cobra.Command, _ []string) error {
		if valid.IsRevision() {
			return errors.New("--valid is a time in the world; give an age or a time, not a revision")
		} else if valid != "" && at == "" {
			at = history.Now
		}
		if subject.CommonName == "" && (at == "" || len(subject.Organization) > 0) {
			return errors.New("--user is missing; give the name that RoleBindings will use, or ask for the past with --at")
		}
		if life := time.Duration(ttl); life < shortestTTL || life > longestTTL {
			return fmt.Errorf("--ttl %s is out of range; a certificate lasts from 10m to 365d", &ttl)
		}
		return client.calling(command, func(ctx context.Context, api *caller) (err error) {
			if at != "" {
				if api.config.Host, err = pastServer(ctx, api, at, valid); err != nil {
					return err
				}
			}
			if subject.CommonName == "" {
				return client.writeMoved(command.OutOrStdout(), api.config.Host, strings.TrimPrefix(api.config.Host, api.URL()))
			}
			user, err := certify(ctx, api, subject, time.Duration(ttl))
			if err != nil {
				return err
			}
			pair, err := tls.X509KeyPair(user.ClientCertificateData, user.ClientKeyData)
			if err != nil {
				return fmt.Errorf("read the certificate that the server issued: %w", err)
			}
			fmt.Fprintf(command.ErrOrStderr(), "The certificate of %q expires at %s.\n", subject.CommonName, moment(pair.Leaf.NotAfter))
			return writeKubeconfig(command.OutOrStdout(), api.config, subject.CommonName, user)
		})
	}
	return command
}

// certify makes a key, asks for its certificate, and approves that request.
func certify(ctx context.Context, api *caller, subject pkix.Name, life time.Duration) (*clientcmdapi.AuthInfo, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	keyDER, keyErr := x509.MarshalECPrivateKey(key)
	asked, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: subject}, key)
	if err := errors.Join(keyErr, err); err != nil {
		return nil, err
	}
	request := &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "kubeconfig-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:           pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: asked}),
			SignerName:        certificatesv1.KubeAPIServerClientSignerName,
			Usages:            []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
			ExpirationSeconds: new(int32(life.Seconds())),
		},
	}
	if err := api.call(ctx, http.MethodPost, signingRequests, request, request); err != nil {
		return nil, err
	}
	path := signingRequests + "/" + request.Name
	request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{
		Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "KeelsonKubeconfig",
		Message: "Approved by its requester, with keelson kubeconfig.",
	}}
	if err := api.call(ctx, http.MethodPut, path+"/approval", request, nil); err != nil {
		return nil, err
	}
	certificate, err := awaitCertificate(ctx, api, path)
	return &clientcmdapi.AuthInfo{
		ClientCertificateData: certificate, ClientKeyData: pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
	}, err
}

func awaitCertificate(ctx context.Context, api *caller, path string) ([]byte, error) {
	for began := time.Now(); time.Since(began) < callTimeout; time.Sleep(50 * time.Millisecond) {
		var live certificatesv1.CertificateSigningRequest
		if err := api.call(ctx, http.MethodGet, path, nil, &live); err != nil || len(live.Status.Certificate) > 0 {
			return live.Status.Certificate, err
		}
		for _, c := range live.Status.Conditions {
			if c.Type == certificatesv1.CertificateFailed {
				return nil, fmt.Errorf("the signer refused the request %s: %s", live.Name, c.Message)
			}
		}
	}
	return nil, fmt.Errorf("no certificate came within %s; the server's --controllers must include csrsigning", callTimeout)
}

// writeKubeconfig writes a kubeconfig for the same server as config's, which refers to no other file.
func writeKubeconfig(to io.Writer, config *rest.Config, name string, user *clientcmdapi.AuthInfo) error {
	const cluster = "keelson"
	config = rest.CopyConfig(config)
	if err := rest.LoadTLSFiles(config); err != nil {
		return err
	}
	context := name + "@" + cluster
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{cluster: {
			Server: config.Host, CertificateAuthorityData: config.CAData, TLSServerName: config.ServerName, InsecureSkipTLSVerify: config.Insecure,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:       map[string]*clientcmdapi.Context{context: {Cluster: cluster, AuthInfo: name}},
		CurrentContext: context,
	})
	if err == nil {
		_, err = to.Write(data)
	}
	return err
}
