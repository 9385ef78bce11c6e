//go:build scenario

package history

import (
	"fmt"
	"testing"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/etcd"
	"github.com/keelson-io/keelson/storage/postgres"
)

func TestTheModelHoldsForTwoReplicasOnPostgreSQL(t *testing.T) {
	t.Parallel()
	store, err := launch.StartPostgres(t.Context())
	testenv.Must(t, err)
	t.Cleanup(store.Close)
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			url := must(store.NewDatabase(t.Context()))
			open := func() storage.Log { return must(postgres.Open(t.Context(), url, postgres.Options{})) }
			runModel(t, 1000+seed, reopening(t, open), nil, reopening(t, open)())
		})
	}
}

func TestTheModelHoldsOnEtcd(t *testing.T) {
	t.Parallel()
	store, err := launch.StartEtcd(t.Context(), launch.EtcdOptions{})
	testenv.Must(t, err)
	t.Cleanup(store.Close)
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			url := store.URL(fmt.Sprint("model", seed))
			runModel(t, 2000+seed, reopening(t, func() storage.Log { return must(etcd.Open(t.Context(), url, etcd.Options{})) }), nil, nil)
		})
	}
}
