// Package etcdops sets up and looks after etcd members on one machine, for "keelson etcd". It knows nothing of
// Keelson's server, and talks to etcd only as a client and as the starter of its programs.
//
// An instance is this machine's member of one cluster. All that is known about it is in files under the
// machine's root (see instance.go), and each command that changes something is a Plan of phases.
package etcdops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/keelson-io/keelson/internal/filelock"
)

// Machine is where instances live, and what the commands need from their surroundings.
type Machine struct {
	// Root is the absolute path under which all files lie.
	Root string
	// Keelson is the absolute path of the program that has the command "etcd".
	Keelson string
	// Systemctl is the program that controls a systemd which reads units under Root. It is empty if there is none.
	Systemctl string
	// Packaged is the etcd that the operating system has, if any.
	Packaged string
	// Timeout bounds each wait for etcd.
	Timeout time.Duration
	// Out gets a line for each step.
	Out io.Writer
	// Confirm returns nil if the operator accepts the loss that a sentence describes.
	Confirm func(ctx context.Context, loss string) error
}

func (m *Machine) say(format string, args ...any) { fmt.Fprintf(m.Out, format+"\n", args...) }

func (m *Machine) configDir() string { return filepath.Join(m.Root, "etc/keelson/etcd") }
func (m *Machine) stateDir() string  { return filepath.Join(m.Root, "var/lib/keelson/etcd") }
func (m *Machine) cacheDir() string  { return filepath.Join(m.Root, "var/cache/keelson/etcd") }
func (m *Machine) unitDir() string   { return filepath.Join(m.Root, "etc/systemd/system") }

// checkOutside refuses a path that must outlast any instance, and that lies, or leads by links, among their files.
func (m *Machine) checkOutside(path string) error {
	for _, own := range []string{m.configDir(), m.stateDir()} {
		for _, pair := range [][2]string{{own, path}, {resolved(own), resolved(path)}} {
			if inside, err := filepath.Rel(pair[0], pair[1]); path != "" && err == nil && filepath.IsLocal(inside) {
				return fmt.Errorf("%s must be outside %s, where a reset would remove it", path, own)
			}
		}
	}
	return nil
}

// resolved makes a path absolute, and follows the links in as much of it as exists.
func resolved(path string) string {
	path, _ = filepath.Abs(path)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if parent := filepath.Dir(path); filepath.IsAbs(path) && parent != path {
		return filepath.Join(resolved(parent), filepath.Base(path))
	}
	return path
}

// List returns the configuration of each instance. One that cannot be read is an error beside the others.
func (m *Machine) List() (configs []Config, _ error) {
	entries, err := os.ReadDir(m.configDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if i := m.instance(entry.Name()); exists(i.configFile()) {
			if failed := i.load(); failed != nil {
				err = errors.Join(err, failed)
			} else {
				configs = append(configs, i.Config)
			}
		}
	}
	return configs, err
}

// lock makes the commands that change instances take turns, so that two cannot claim one name or port.
func (m *Machine) lock(ctx context.Context) (lock *filelock.Lock, err error) {
	if err := os.MkdirAll(m.stateDir(), 0o755); err != nil {
		return nil, err
	}
	err = m.await(ctx, "another keelson etcd command to end", func(context.Context) error {
		if lock, err = filelock.Acquire(filepath.Join(m.stateDir(), ".lock")); err != nil && !errors.As(err, new(*filelock.HeldError)) {
			return final{err}
		}
		return err
	})
	return lock, err
}

// final is an error that waiting will not mend.
type final struct{ error }

// await repeats a step until it succeeds, fails for good, or the machine's Timeout is over.
func (m *Machine) await(ctx context.Context, what string, step func(context.Context) error) error {
	deadline := time.Now().Add(m.Timeout)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 300*time.Millisecond) {
		err := step(ctx)
		if f, isFinal := errors.AsType[final](err); isFinal {
			return f.error
		}
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %v (--timeout) for %s: %w", m.Timeout, what, err)
		}
		if !sleep(ctx, pause) {
			return fmt.Errorf("interrupted while waiting for %s: %w", what, ctx.Err())
		}
	}
}

// sleep reports whether the whole time has passed.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// exists errs on the side of a file being there, since its absence allows things to be replaced.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func removeAll(paths ...string) error {
	for _, path := range paths {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}
