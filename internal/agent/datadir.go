package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/keelson-io/keelson/internal/atomicfile"
	"github.com/keelson-io/keelson/internal/filelock"
)

const (
	dataFormat = 1
	stampFile  = "agent.json"
	lockFile   = "lock"
)

// dataDir is the folder of one node, held by one agent.
type dataDir struct {
	path string
	lock *filelock.Lock
	stamp
}

// stamp is what the folder was last used for.
type stamp struct {
	Format  int    `json:"format"`
	Name    string `json:"name"`
	Runtime string `json:"runtime"`
	// Source is "manifests", or "server" and the workspace's prefix.
	Source  string `json:"source"`
	Address string `json:"address"`
}

func (d *dataDir) file(name string) string { return filepath.Join(d.path, name) }

func openDataDir(ctx context.Context, c *Config) (*dataDir, error) {
	d := &dataDir{}
	err := d.open(ctx, c)
	if err == nil {
		return d, nil
	}
	if d.lock != nil {
		_ = d.lock.Release()
	}
	return nil, fmt.Errorf("open the data directory %q: %w; pick another with --data-dir", c.DataDir, err)
}

func (d *dataDir) open(ctx context.Context, c *Config) (err error) {
	if d.path, err = filepath.Abs(c.DataDir); err != nil {
		return err
	}
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return err
	}
	var old stamp
	text, err := os.ReadFile(d.file(stampFile))
	if err == nil {
		err = json.Unmarshal(text, &old)
	} else if errors.Is(err, fs.ErrNotExist) {
		// The agent closes the folder to others, and deletes in it.
		if err = nil; d.holds(".") {
			err = errors.New("it has other files than an agent's")
		}
	}
	if old.Format > dataFormat {
		return fmt.Errorf("it is in format %d, and this agent reads up to %d", old.Format, dataFormat)
	} else if err != nil {
		return err
	}
	if err := os.Chmod(d.path, 0o700); err != nil {
		return err
	}
	if d.lock, err = filelock.Acquire(d.file(lockFile)); err != nil {
		return err
	}
	d.stamp = stamp{Format: dataFormat, Name: c.Name, Runtime: c.Runtime, Source: "manifests", Address: c.Address}
	if c.Manifests == "" {
		d.Source = "server" + c.Servers.Prefix
	}
	if err := d.succeeds(old); err != nil {
		return err
	}
	if d.Address == "" {
		// With no route to the server, the node's address is more likely the last one than any other.
		d.Address = cmp.Or(addressTowards(ctx, c.Servers.Endpoints), old.Address, anyAddress())
	}
	if d.stamp == old {
		return nil
	}
	text, _ = json.Marshal(d.stamp)
	return atomicfile.Write(d.file(stampFile), text)
}

// succeeds refuses a change by which Pods would be lost or run twice, or the certificate would be another's.
func (d *dataDir) succeeds(old stamp) error {
	_, err := os.Stat(d.file("node.pem"))
	switch joined, hasPods := err == nil, d.holds("pods"); {
	case (joined || hasPods) && d.Name != old.Name:
		return fmt.Errorf("it is that of the node %q, which --name must then say", old.Name)
	case (joined || hasPods) && d.Source != old.Source:
		return fmt.Errorf("its Pods come from %s, not %s", old.Source, d.Source)
	case hasPods && d.Runtime != old.Runtime:
		return fmt.Errorf("it has Pods of the runtime %s, which must be deleted before --runtime can change", old.Runtime)
	}
	return nil
}

// holds reports whether a folder has more in it than a new disk or an interrupted first start leaves.
func (d *dataDir) holds(folder string) bool {
	entries, _ := os.ReadDir(d.file(folder))
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return e.Name() != lockFile && e.Name() != "lost+found" && !strings.HasPrefix(e.Name(), "."+stampFile)
	})
}

// addressTowards asks the routing table, and sends nothing to the servers.
func addressTowards(ctx context.Context, endpoints []string) string {
	dialer := net.Dialer{Timeout: 2 * time.Second}
	for _, endpoint := range endpoints {
		u, _ := url.Parse(endpoint)
		if conn, err := dialer.DialContext(ctx, "udp", net.JoinHostPort(u.Hostname(), "443")); err == nil {
			_ = conn.Close()
			return conn.LocalAddr().(*net.UDPAddr).IP.String()
		}
	}
	return ""
}

func anyAddress() string {
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			return network.IP.String()
		}
	}
	return "127.0.0.1"
}
