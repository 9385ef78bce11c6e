// Package bootstrap puts into a store what a server needs before its first request: its keys, and the
// objects that every cluster has. On a store that has them it writes nothing.
package bootstrap

import (
	"context"
	"fmt"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

// Authority returns the server's certificate authority and signing key, which it makes on the first start.
// They live in the log under a resource that the API does not serve.
func Authority(ctx context.Context, store *state.Store) (*pki.Authority, error) {
	key := storage.Key{Scope: storage.Scope{Resource: "authorities.keelson.dev"}, Name: "root"}
	var authority *pki.Authority
	_, _, err := store.Update(ctx, state.Author{User: user.APIServerUser, Verb: "create"}, func(txn *state.Txn) (err error) {
		if stored := txn.View.Get(key); stored != nil {
			authority, err = pki.ParseAuthority(stored.JSON())
			return err
		}
		if authority, err = pki.NewAuthority(txn.Now); err == nil {
			txn.Put(key, state.Content{APIVersion: "keelson.dev/v1", JSON: authority.Marshal()})
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("set up the certificate authority: %w", err)
	}
	return authority, nil
}
