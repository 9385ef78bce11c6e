package keelson

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/atomicfile"
	"github.com/keelson-io/keelson/internal/filelock"
	"github.com/keelson-io/keelson/internal/guard/pki"
)

// renewalPeriod is how often the administrator's certificate is looked at. One timer for the whole wait
// would be late on a machine that sleeps.
const renewalPeriod = time.Hour

// claim takes the data directory, if there is one, for this server.
func (s *Server) claim(dir string) (err error) {
	if dir == "" {
		return nil
	}
	if dir, err = filepath.Abs(dir); err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return fmt.Errorf("open data directory: %w; pick one that this user may write to", err)
	}
	lock, err := filelock.Acquire(filepath.Join(dir, "server.lock"))
	if held := (*filelock.HeldError)(nil); errors.As(err, &held) {
		return fmt.Errorf("open data directory %q: %w; stop it or pick another with --data-dir", dir, err)
	} else if err != nil {
		return fmt.Errorf("open data directory %q: %w", dir, err)
	}
	s.life.onStop(lock.Release)

	// The file's presence means that the server is ready. Removing it also makes room for its successor.
	s.kubeconfigPath = filepath.Join(dir, "admin.kubeconfig")
	if err := os.Remove(s.kubeconfigPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// issueAdmin makes credentials for the administrator if they are missing or due, and writes them to the data directory.
func (s *Server) issueAdmin(source pki.Source) error {
	s.issuing.Lock()
	defer s.issuing.Unlock()
	authority, now := source.Current(), time.Now()
	if admin := s.admin.Load(); admin != nil && !admin.Due(authority, now) {
		return nil
	}
	admin, err := authority.Client("admin", []string{user.SystemPrivilegedGroup}, now)
	if err != nil {
		return err
	}
	admin.Authority = slices.Concat(admin.Authority, s.presented)
	if s.kubeconfigPath != "" {
		if err := atomicfile.WriteUnsynced(s.kubeconfigPath, admin.Kubeconfig(s.url)); err != nil {
			return fmt.Errorf("write the kubeconfig: %w", err)
		}
	}
	s.admin.Store(admin)
	return nil
}

func (s *Server) renewAdmin(ctx context.Context, authority pki.Source, changed <-chan struct{}, logger *slog.Logger) error {
	ticker := time.NewTicker(renewalPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		case <-changed:
		}
		if err := s.issueAdmin(authority); err != nil {
			logger.Error("cannot renew the administrator's certificate", "error", err)
		}
	}
}
