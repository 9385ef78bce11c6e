package main

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"
)

func envtestCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "envtest DIR",
		Short: "Fill a folder for KUBEBUILDER_ASSETS, so that envtest suites run on Keelson",
		Long: `Put this program into DIR under the names kube-apiserver and etcd, link the kubectl on PATH beside them, and print
the line that points controller-runtime's envtest at the folder. Running it again brings the folder up to date. It
replaces no file but a Keelson.

The built-in controllers are off there, unless ` + controllersVariable + ` is * or names some.`,
		Example: `  eval "$(keelson envtest bin/keelson-envtest)"
  go test ./...`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("name one folder to fill, such as bin/keelson-envtest")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			dir, err := filepath.Abs(args[0])
			if err == nil {
				err = fillAssets(dir)
			}
			if err != nil {
				return failure{err}
			}
			if err := linkKubectl(dir); err != nil {
				fmt.Fprintf(command.ErrOrStderr(), "keelson: the folder has no kubectl, which only suites that call Kubectl() need: %v\n", err)
			}
			fmt.Fprintf(command.OutOrStdout(), "export KUBEBUILDER_ASSETS=%s\n", shellQuote(dir))
			return nil
		},
	}
}

// fillAssets puts this program into dir under both names. It is a copy, because the program itself may be what
// "go run" is about to delete. Each name changes at once, so suites that are running or starting are not disturbed.
func fillAssets(dir string) error {
	names := []string{programFile(apiserverName), programFile(etcdName)}
	for _, name := range names {
		if err := checkReplaceable(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find this program's file: %w", err)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return fmt.Errorf("%w; name a folder that this user may write to", err)
	}
	drafts, err := os.MkdirTemp(dir, ".keelson-")
	if err != nil {
		return fmt.Errorf("%w; name a folder that this user may write to", err)
	}
	defer os.RemoveAll(drafts)
	first, second := filepath.Join(drafts, names[0]), filepath.Join(drafts, names[1])
	if err = copyProgram(self, first); err == nil && os.Link(first, second) != nil {
		err = copyProgram(self, second) // Some file systems have no hard links.
	}
	if err != nil {
		return fmt.Errorf("copy this program to %s: %w", dir, err)
	}
	return errors.Join(os.Rename(first, filepath.Join(dir, names[0])), os.Rename(second, filepath.Join(dir, names[1])))
}

// checkReplaceable accepts a path with nothing at it, or any release of this program.
func checkReplaceable(path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%w; name a folder that this user may write to", err)
	}
	// Opening something like a named pipe could block.
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		if built, err := buildinfo.ReadFile(path); err == nil && built.Path == "github.com/keelson-io/keelson/cmd/keelson" {
			return nil
		}
	}
	return fmt.Errorf("%s is there already and is not Keelson, so nothing was changed; name another folder, or remove it", path)
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// linkKubectl gives dir the kubectl on PATH, unless it has one.
func linkKubectl(dir string) error {
	link := filepath.Join(dir, programFile("kubectl"))
	if _, err := os.Lstat(link); err == nil {
		if _, err := os.Stat(link); err != nil {
			return fmt.Errorf("%s leads nowhere; remove it and run this again", link)
		}
		return nil
	}
	kubectl, err := exec.LookPath("kubectl")
	if err != nil {
		return errors.New("none is on PATH")
	}
	if err := os.Symlink(kubectl, link); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func programFile(name string) string {
	if runtime.GOOS == "windows" {
		return name + ".exe"
	}
	return name
}
