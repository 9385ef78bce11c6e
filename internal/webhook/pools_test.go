package webhook

import (
	"crypto/tls"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-io/keelson/kind"
)

type inWorkspace struct {
	kind.Reader
	id int64
}

func (w inWorkspace) WorkspaceID() int64 { return w.id }

func TestAWorkspaceKeepsItsConnectionsWhateverOthersDoUntilItIsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Client
		transport := func(workspace int64, target Target) http.RoundTripper {
			route, err := c.Transport(inWorkspace{id: workspace}, target)
			if err != nil {
				t.Fatal(err)
			}
			return route
		}
		root, quiet := transport(0, Target{}), transport(2, Target{})
		for i := range int64(2 * maxRootPools) {
			transport(3, Target{Certificate: new(tls.Certificate)})
			transport(4+i, Target{})
		}
		if n := len(c.byWorkspace[3].byKey); n > maxTenantPools {
			t.Errorf("a workspace has %d pools", n)
		}
		time.Sleep(idleTime - time.Second)
		if root == quiet || transport(0, Target{}) != root || transport(2, Target{}) != quiet {
			t.Error("a workspace shares its connections, or has lost them to others")
		}
		time.Sleep(idleTime / 2)
		c.mu.Lock()
		defer c.mu.Unlock()
		if len(c.byWorkspace) != 2 {
			t.Errorf("%d workspaces have pools, and 2 are in use", len(c.byWorkspace))
		}
	})
}
