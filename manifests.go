package keelson

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/install"
)

// applyManifests is the last step before the server is ready.
func (s *Server) applyManifests(ctx context.Context, manifests *install.Set, authority pki.Source, logger *slog.Logger) error {
	installer, err := authority.Current().Client("system:"+install.Manager, []string{user.SystemPrivilegedGroup}, time.Now())
	if err != nil {
		return err
	}
	installer.Authority = slices.Concat(installer.Authority, s.presented)
	api, err := client.Connect(s.restConfig(installer))
	if err != nil {
		return err
	}
	if err := manifests.Apply(ctx, api); err != nil {
		return fmt.Errorf("apply the manifests: %w", err)
	}
	s.life.run(func(ctx context.Context) error {
		manifests.Finish(ctx, api, logger)
		<-ctx.Done()
		return nil
	})
	return nil
}
