package balance_test

import (
	"context"
	"log"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-io/keelson/balance"
)

func ExampleConfigure() {
	kubeconfig, err := clientcmd.NewDefaultClientConfigLoadingRules().Load()
	if err != nil {
		log.Fatal(err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*kubeconfig, nil).ClientConfig()
	if err != nil {
		log.Fatal(err)
	}
	endpoints, err := balance.KubeconfigEndpoints(*kubeconfig, "")
	if err != nil {
		log.Fatal(err)
	}
	if err := balance.Configure(context.Background(), config, balance.Options{Endpoints: endpoints, Discover: true}); err != nil {
		log.Fatal(err)
	}
	// Any client that is built from config now uses all the servers.
	_ = dynamic.NewForConfigOrDie(config)
}
