// Package bootstrap puts into a store what a server needs before its first request: its keys, and the
// objects that every cluster has. On a store that has them it writes nothing.
package bootstrap

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

func authorityKey() storage.Key {
	return storage.Key{Scope: storage.Scope{Resource: pki.Resource}, Name: pki.Name}
}

// Authority is the certificate authority and the token keys as the log has them, so a change that one
// replica makes is in force on all.
type Authority struct {
	store *state.Store
	last  atomic.Pointer[authorityVersion]
}

type authorityVersion struct {
	*pki.Authority
	revision int64
	// err says why the version cannot be read. Authority is then that of an earlier one.
	err error
}

// OpenAuthority returns the store's authority, which it makes on the first start.
func OpenAuthority(ctx context.Context, store *state.Store) (*Authority, error) {
	_, _, err := store.Update(ctx, state.Author{User: user.APIServerUser, Verb: "create"}, func(txn *state.Txn) error {
		if txn.View.Get(authorityKey()) != nil {
			return nil
		}
		made, err := pki.NewAuthority(txn.Now)
		return putAuthority(txn, made, err)
	})
	a := &Authority{store: store}
	if a.last.Store(&authorityVersion{}); err == nil {
		err = a.version().err
	}
	if err != nil {
		return nil, fmt.Errorf("set up the certificate authority: %w", err)
	}
	return a, nil
}

func putAuthority(txn *state.Txn, authority *pki.Authority, err error) error {
	if err == nil {
		txn.Put(authorityKey(), state.Content{APIVersion: "keelson.dev/v1", JSON: authority.Marshal()})
	}
	return err
}

// View returns the live objects of the authority's store.
func (a *Authority) View() *state.View { return a.store.View() }

// Current implements pki.Source.
func (a *Authority) Current() *pki.Authority { return a.version().Authority }

func (a *Authority) version() *authorityVersion {
	last := a.last.Load()
	stored := a.store.View().Get(authorityKey())
	if stored == nil || stored.Revision == last.revision {
		return last
	}
	next := &authorityVersion{revision: stored.Revision}
	if next.Authority, next.err = pki.ParseAuthority(stored.JSON()); next.err != nil {
		next.Authority = last.Authority
	}
	a.last.CompareAndSwap(last, next)
	return next
}

// Change stores what change makes of the authority, in the name of a user.
func (a *Authority) Change(ctx context.Context, by string, change func(*pki.Authority, time.Time) (*pki.Authority, error)) error {
	_, _, err := a.store.Update(ctx, state.Author{User: by, Verb: "update"}, func(txn *state.Txn) error {
		authority, err := pki.ParseAuthority(txn.View.Get(authorityKey()).JSON())
		if err == nil {
			authority, err = change(authority, txn.Now)
		}
		return putAuthority(txn, authority, err)
	})
	return err
}

// Notify leaves a signal in a channel of capacity one whenever the authority changes, until release is called.
func (a *Authority) Notify(signal chan struct{}) (release func()) {
	return a.store.Notify(authorityKey(), signal)
}

// While runs work with the current authority until ctx ends. Whenever the authority changes, it ends the
// work and starts it again.
func (a *Authority) While(ctx context.Context, work func(context.Context, *pki.Authority)) {
	changed := make(chan struct{}, 1)
	defer a.Notify(changed)()
	for ctx.Err() == nil {
		turn, end := context.WithCancel(ctx)
		var working sync.WaitGroup
		current := a.version()
		working.Go(func() { work(turn, current.Authority) })
		for ctx.Err() == nil && a.version().revision == current.revision {
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
		end()
		working.Wait()
	}
}

// Run ends with ctx, or with an error once the log has an authority that this program cannot read. A
// server that went on with the last one could honour a key that has been retired.
func (a *Authority) Run(ctx context.Context) error {
	changed := make(chan struct{}, 1)
	defer a.Notify(changed)()
	for {
		if err := a.version().err; err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		}
	}
}
