package launch

import (
	"context"
	"errors"
	"os"
	"path/filepath"
)

// Keelson runs "binary serve" on dataDir and a free port, and returns once it is ready. Flags come last
// on the command line, so they win.
func Keelson(ctx context.Context, binary, dataDir string, flags ...string) (*Server, error) {
	kubeconfig := filepath.Join(dataDir, "admin.kubeconfig")
	// An earlier kubeconfig is left in place: it may belong to a server that is still running.
	earlier, _ := os.Stat(kubeconfig)
	return launch(ctx, kubeconfig, func(ctx context.Context, s *Server) error {
		args := append([]string{"serve", "--data-dir", dataDir, "--listen", "127.0.0.1:0"}, flags...)
		if err := s.start(binary, args...); err != nil {
			return err
		}
		return s.await(ctx, kubeconfig, func() error {
			current, err := os.Stat(kubeconfig)
			if err == nil && earlier != nil && os.SameFile(earlier, current) && earlier.ModTime().Equal(current.ModTime()) {
				return errors.New("the file is from an earlier run")
			}
			return err
		})
	})
}
