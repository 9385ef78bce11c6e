// Command server serves Greetings as a process of its own, behind the Keelson that $KUBECONFIG names. It keeps them in
// Keelson's store. rights.yaml has the role that it needs.
package main

import (
	"log"

	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/keelson-io/keelson/examples/ladder/greeting"
	"github.com/keelson-io/keelson/kindserver"
)

func main() {
	keelson, err := config.GetConfig()
	if err == nil {
		err = kindserver.Run(signals.SetupSignalHandler(), kindserver.Config{Keelson: keelson, Kinds: greeting.Kinds()})
	}
	if err != nil {
		log.Fatal(err)
	}
}
