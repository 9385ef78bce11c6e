// Command gokind is a control plane with Greetings built in, and without Pods and their like.
//
//	go run ./ladder/gokind DIR
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/examples/ladder/greeting"
	"github.com/keelson-io/keelson/storage/sqlite"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: gokind DATA-DIRECTORY")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1])
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "gokind:", err)
		os.Exit(1)
	}
}

// run serves until ctx ends. The directory is laid out as that of "keelson serve", so the two can take turns on it.
func run(ctx context.Context, dir string) (err error) {
	store, err := sqlite.Open(ctx, filepath.Join(dir, "keelson.db"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	server, err := keelson.Start(ctx, keelson.Config{Storage: store, DataDir: dir, Kinds: greeting.Kinds(), WithoutWorkloads: true})
	if err != nil {
		return err
	}
	fmt.Println("export KUBECONFIG=" + server.KubeconfigPath())
	return server.Wait()
}
