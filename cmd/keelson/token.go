package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/guard/pki"
)

const (
	systemSecrets = "/api/v1/namespaces/kube-system/secrets"
	tokenPrefix   = "bootstrap-token-"
	// joiningNodes is the group of the tokens that this command makes.
	joiningNodes = "system:bootstrappers:keelson:nodes"
)

func tokenCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "token",
		Short: "Manage the bootstrap tokens with which nodes get their certificates",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	server := addClientFlags(command)
	command.AddCommand(createTokenCommand(server), &cobra.Command{
		Use:   "list",
		Short: "List the bootstrap tokens, without their secret halves",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return server.calling(command, func(ctx context.Context, api *caller) error { return listTokens(ctx, api, command.OutOrStdout()) })
		},
	}, deleteTokenCommand(server))
	return command
}

func createTokenCommand(server *clientFlags) *cobra.Command {
	var description string
	var asKubeconfig bool
	ttl := lifespan(day)
	command := &cobra.Command{
		Use:   "create",
		Short: "Print a new bootstrap token",
		Long: "Print a new bootstrap token, and create the ClusterRoleBindings that let it work if they are missing.\n" +
			"It has the form ID.SECRET.PIN, where the pin lets an agent recognise the server.\n" +
			"Whoever holds the token can get the certificate of any node, and renew it for ever.",
		Example: `  keelson agent --server https://api.example.com:6443 --token "$(keelson token create)"
  keelson token create --ttl 1h --print-kubeconfig >bootstrap.kubeconfig
  kubelet --bootstrap-kubeconfig bootstrap.kubeconfig --kubeconfig kubelet.kubeconfig --rotate-certificates`,
		Args: cobra.NoArgs,
	}
	flags := command.Flags()
	flags.Var(&ttl, "ttl", "how long the token lasts; 0 is for ever")
	flags.StringVar(&description, "description", "", "`text` that says what the token is for")
	flags.BoolVar(&asKubeconfig, "print-kubeconfig", false, "print a kubeconfig with the token, for the kubelet's --bootstrap-kubeconfig")
	command.RunE = func(command *cobra.Command, _ []string) error {
		return server.calling(command, func(ctx context.Context, api *caller) error {
			token, err := createToken(ctx, api, time.Duration(ttl), description)
			if err != nil {
				return err
			}
			if asKubeconfig {
				return writeKubeconfig(command.OutOrStdout(), api.config, "bootstrap", &clientcmdapi.AuthInfo{Token: token})
			}
			if token, err = pinned(token, api.config); err != nil {
				return err
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), token)
			return err
		})
	}
	return command
}

// pinned adds the pin of the authority that a kubeconfig trusts, if it names one.
func pinned(token string, config *rest.Config) (string, error) {
	config = rest.CopyConfig(config)
	if err := rest.LoadTLSFiles(config); err != nil || len(config.CAData) == 0 {
		return token, err
	}
	authorities, err := cert.ParseCertsPEM(config.CAData)
	if err != nil {
		return "", err
	}
	return token + "." + pki.Pin(authorities[0]), nil
}

func createToken(ctx context.Context, api *caller, life time.Duration, description string) (string, error) {
	if err := bindNodeRoles(ctx, api); err != nil {
		return "", err
	}
	random := strings.ToLower(rand.Text())
	id, secret := random[:6], random[6:22]
	data := map[string]string{
		"token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true", "auth-extra-groups": joiningNodes,
	}
	if life > 0 {
		data["expiration"] = moment(time.Now().Add(life))
	}
	if description != "" {
		data["description"] = description
	}
	return id + "." + secret, api.call(ctx, http.MethodPost, systemSecrets, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: tokenPrefix + id}, Type: corev1.SecretTypeBootstrapToken, StringData: data,
	}, nil)
}

// bindNodeRoles lets a token's holder ask for a node's certificate and get it, and lets a node renew its own.
// A binding that exists is the administrator's, and is left as it is.
func bindNodeRoles(ctx context.Context, api *caller) error {
	const (
		bindings  = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
		approvals = "system:certificates.k8s.io:certificatesigningrequests:"
	)
	for _, b := range []struct{ name, role, group string }{
		{"keelson:node-bootstrap", "system:node-bootstrapper", joiningNodes},
		{"keelson:node-first-certificate", approvals + "nodeclient", joiningNodes},
		{"keelson:node-renewal", approvals + "selfnodeclient", user.NodesGroup},
	} {
		err := api.call(ctx, http.MethodGet, bindings+"/"+b.name, nil, nil)
		if apierrors.IsNotFound(err) {
			err = api.call(ctx, http.MethodPost, bindings, &rbacv1.ClusterRoleBinding{
				ObjectMeta: metav1.ObjectMeta{Name: b.name},
				RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: b.role},
				Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: b.group}},
			}, nil)
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}

func listTokens(ctx context.Context, api *caller, out io.Writer) error {
	var list corev1.SecretList
	query := url.Values{"fieldSelector": {"type=" + string(corev1.SecretTypeBootstrapToken)}}
	if err := api.call(ctx, http.MethodGet, systemSecrets+"?"+query.Encode(), nil, &list); err != nil {
		return err
	}
	table := newTable(out)
	fmt.Fprintln(table, "ID\tEXPIRES\tGROUPS\tDESCRIPTION")
	for _, token := range list.Items {
		cell := func(key, otherwise string) string {
			return cmp.Or(client.Printable(string(token.Data[key])), otherwise)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", strings.TrimPrefix(token.Name, tokenPrefix),
			cell("expiration", "never"), cell("auth-extra-groups", "<none>"), cell("description", "<none>"))
	}
	return table.Flush()
}

func newTable(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 3, ' ', 0) }

func deleteTokenCommand(server *clientFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "delete ID...",
		Short: "Delete bootstrap tokens. Nodes keep the certificates that they got with them",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, tokens []string) error {
			form := regexp.MustCompile(`^[a-z0-9]{6}(\.[a-z0-9]{16}(\.[a-z0-9]+)?)?$`)
			for i, token := range tokens {
				if !form.MatchString(token) {
					// It is not repeated: it may be a token with a slip in it.
					return fmt.Errorf(`argument %d is neither a token nor an id from "keelson token list"`, i+1)
				}
			}
			return server.calling(command, func(ctx context.Context, api *caller) (failed error) {
				for _, token := range tokens {
					id, _, _ := strings.Cut(token, ".")
					err := api.call(ctx, http.MethodDelete, systemSecrets+"/"+tokenPrefix+id, nil, nil)
					if failed = errors.Join(failed, err); err == nil {
						fmt.Fprintf(command.OutOrStdout(), "Deleted the token %s.\n", id)
					}
				}
				return failed
			})
		},
	}
}
