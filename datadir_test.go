package keelson

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-io/keelson/internal/guard/pki"
)

func TestTheAdministratorsKubeconfigIsRenewedWhenItIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Server{url: "https://localhost", kubeconfigPath: filepath.Join(t.TempDir(), "admin.kubeconfig")}
		authority, err := pki.NewAuthority(time.Now())
		if err == nil {
			err = s.issueAdmin(authority)
		}
		if err != nil {
			t.Fatal(err)
		}
		first := s.Kubeconfig()
		go s.renewAdmin(t.Context(), authority, nil, slog.Default()) //nolint:errcheck // It returns nil.
		for _, c := range []struct {
			wait    time.Duration
			renewed bool
		}{{365*24*time.Hour/3*2 - time.Minute, false}, {renewalPeriod + time.Minute, true}} {
			time.Sleep(c.wait)
			synctest.Wait()
			file, err := os.ReadFile(s.kubeconfigPath)
			if err != nil || !bytes.Equal(file, s.Kubeconfig()) || bytes.Equal(file, first) == c.renewed {
				t.Errorf("after a further %s: want renewed %t, error %v", c.wait, c.renewed, err)
			}
		}
	})
}
