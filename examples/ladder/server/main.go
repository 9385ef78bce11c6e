// Command server serves Greetings as a process of its own, behind the Keelson that $KUBECONFIG names. It keeps them in
// Keelson's store. rights.yaml has the role that it needs.
package main

import (
	"log"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/keelson-io/keelson/examples/ladder/greeting"
	"github.com/keelson-io/keelson/kindserver"
)

func main() {
	config := kindserver.Config{Keelson: ctrl.GetConfigOrDie(), Kinds: greeting.Kinds()}
	if err := kindserver.Run(ctrl.SetupSignalHandler(), config); err != nil {
		log.Fatal(err)
	}
}
