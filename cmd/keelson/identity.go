package main

import (
	"cmp"
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson"
)

// addIdentityFlags adds the flags for authentication, authorization and audit, with kube-apiserver's names and units.
func addIdentityFlags(command *cobra.Command, config *keelson.Config) {
	flags := command.Flags()
	flags.StringVar(&config.ClientCAFile, "client-ca-file", "", "PEM `file` of further authorities whose client certificates are trusted")
	flags.StringVar(&config.TokenFile, "token-auth-file", "", "CSV `file` of tokens: TOKEN,USER,UID,\"GROUP,GROUP\"")
	flags.StringVar(&config.AuthenticationConfigFile, "authentication-config", "", "`file` with an AuthenticationConfiguration, for OIDC")
	flags.VarPF(opposite(&config.DisableBootstrapTokens), "enable-bootstrap-token-auth", "", "take bootstrap tokens").NoOptDefVal = "true"
	flags.VarPF(opposite(&config.DisableAnonymous), "anonymous-auth", "", "take requests without credentials").NoOptDefVal = "true"

	webhook := &config.AuthorizationWebhook
	flags.StringSliceVar(&config.AuthorizationModes, "authorization-mode", nil,
		"`authorizers` in order, of Node, RBAC, Webhook, AlwaysAllow and AlwaysDeny (default Node,RBAC and any webhook)")
	flags.StringVar(&webhook.ConfigFile, "authorization-webhook-config-file", "", "kubeconfig `file` of an authorization webhook")
	flags.DurationVar(&webhook.Timeout, "authorization-webhook-timeout", 10*time.Second, "how long the webhook may take to answer")
	flags.Var(cacheTime(&webhook.AuthorizedTTL, "5m"), "authorization-webhook-cache-authorized-ttl",
		"how long to keep an answer that allows; 0 keeps none")
	flags.Var(cacheTime(&webhook.UnauthorizedTTL, "30s"), "authorization-webhook-cache-unauthorized-ttl",
		"how long to keep any other answer; 0 keeps none")

	audit := &config.Audit
	flags.StringVar(&audit.PolicyFile, "audit-policy-file", "", "`file` with the Policy that says which requests to audit")
	flags.StringVar(&audit.Path, "audit-log-path", "", "`file` to write audit events to, or - for standard output")
	flags.Var(inUnits(&audit.MaxBytes, 1<<20, "100"), "audit-log-maxsize", "`MiB` at which the audit log is set aside")
	flags.IntVar(&audit.MaxBackups, "audit-log-maxbackup", 0, "how many old audit logs to keep; 0 keeps all")
	flags.Var(inUnits(&audit.MaxAge, 24*time.Hour, "0"), "audit-log-maxage", "`days` for which to keep old audit logs; 0 keeps all")
}

// converted is a flag whose value the Config has in another form.
type converted struct {
	text, typeName string
	set            func(string) error
}

func (c *converted) String() string { return c.text }
func (c *converted) Type() string   { return c.typeName }

func (c *converted) Set(text string) error {
	c.text = text
	return c.set(text)
}

func opposite(disabled *bool) *converted {
	return &converted{"true", "bool", func(text string) error {
		enabled, err := strconv.ParseBool(text)
		*disabled = !enabled
		return err
	}}
}

// cacheTime turns a zero, for which the Config has a default, into what the Config takes for no time at all.
func cacheTime(into *time.Duration, usual string) *converted {
	return &converted{usual, "duration", func(text string) error {
		given, err := time.ParseDuration(text)
		*into = cmp.Or(given, -1)
		return err
	}}
}

func inUnits[T ~int64](into *T, unit T, usual string) *converted {
	return &converted{usual, "int", func(text string) error {
		count, err := strconv.ParseUint(text, 10, 16)
		if err != nil {
			return errors.New("give a whole number from 0 to 65535")
		}
		*into = T(count) * unit
		return nil
	}}
}
