package bootstrap

import (
	"context"
	"log/slog"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/kind"
)

// trustMap is the ConfigMap from which other servers, such as a scheduler or an aggregated one, learn whose client
// certificates are good, and how to know a request that this server passes on.
func trustMap(clientCAs, frontProxyCA []byte) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication"},
		Data: map[string]string{
			"client-ca-file":                     string(clientCAs),
			"requestheader-client-ca-file":       string(frontProxyCA),
			"requestheader-allowed-names":        `["` + pki.FrontProxyName + `"]`,
			"requestheader-username-headers":     `["X-Remote-User"]`,
			"requestheader-uid-headers":          `["X-Remote-Uid"]`,
			"requestheader-group-headers":        `["X-Remote-Group"]`,
			"requestheader-extra-headers-prefix": `["X-Remote-Extra-"]`,
		},
	}
}

// PublishClientCAs keeps that ConfigMap up to date with what clientCAs returns, until ctx ends. It writes only at the
// start and when that changes, so replicas whose files differ for a while do not undo each other's writes.
func PublishClientCAs(ctx context.Context, s *rest.Service, authority *Authority, clientCAs func() []byte, logger *slog.Logger) error {
	renewed := make(chan struct{}, 1)
	defer authority.Notify(renewed)()
	var published, failed string
	for {
		if wanted := clientCAs(); string(wanted) != published {
			switch err := publishTrust(ctx, s, trustMap(wanted, authority.Current().FrontProxy().CertificatePEM())); {
			case err == nil:
				published = string(wanted)
			case ctx.Err() == nil && !apierrors.IsConflict(err) && string(wanted) != failed:
				failed = string(wanted)
				logger.Warn("a standard object is missing or out of date", "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-renewed:
		case <-time.After(renewPeriod):
		}
	}
}

// publishTrust leaves alone the keys that someone has added.
func publishTrust(ctx context.Context, s *rest.Service, wanted *corev1.ConfigMap) error {
	root := s.Reader(0)
	e := root.Catalog.Keeping(wanted)
	live, err := kind.Get[*corev1.ConfigMap](root, e.Resource, wanted.Namespace, wanted.Name)
	if apierrors.IsNotFound(err) {
		return createMissing(ctx, s, 0, []kind.Object{wanted})
	}
	if err != nil {
		return err
	}
	next := live.DeepCopy()
	if next.Data == nil {
		next.Data = map[string]string{}
	}
	if maps.Copy(next.Data, wanted.Data); maps.Equal(next.Data, live.Data) {
		return nil
	}
	return write(ctx, s, 0, e, "update", next)
}
