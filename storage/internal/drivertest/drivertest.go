// Package drivertest has what the tests of the drivers share. Only they import it.
package drivertest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/remote"
	"github.com/keelson-io/keelson/storage/storagetest"
)

// WantRefusal checks that an error has the words, lacks the password, and does not ask to be waited out.
func WantRefusal(t testing.TB, err error, password string, words ...string) {
	t.Helper()
	if err == nil || errors.Is(err, storage.ErrUnavailable) || strings.Contains(err.Error(), password) {
		t.Fatalf("got %v, want a refusal without the password", err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want a mention of %q", err, word)
		}
	}
}

// Put is a transaction that replaces a pod's version of that revision.
func Put(name string, revision int64, body string) storage.Txn {
	key := storage.Key{Scope: storage.Scope{Resource: "pods"}, Name: name}
	return storage.Txn{
		Conditions: []storage.Condition{{Key: key, Revision: revision}},
		Changes:    []storage.Change{{Key: key, Body: []byte(body)}},
	}
}

// Append writes a transaction, and returns its first revision.
func Append(t testing.TB, log storage.Log, txn storage.Txn) int64 {
	t.Helper()
	results, err := log.Append(t.Context(), []storage.Txn{txn})
	testenv.Must(t, err)
	testenv.Must(t, results[0].Err)
	return results[0].Revisions[0]
}

// Churn creates, replaces and deletes a pod, and then drops all the past and its times.
func Churn(t testing.TB, log storage.Log, name, body string) {
	t.Helper()
	remove := Put(name, Append(t, log, Put(name, Append(t, log, Put(name, 0, body)), body)), "")
	remove.Changes[0].Deleted = true
	Append(t, log, remove)
	testenv.Must(t, storagetest.DropPast(t.Context(), log))
	testenv.Must(t, log.Tidy(t.Context(), 0, time.Now()))
}

// WantAnnouncement checks that a driver's listener tells of a commit by another handle.
func WantAnnouncement(t testing.TB, listen func(context.Context, func(), func(remote.Position)) error, other storage.Log) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var written int64
	var heard remote.Position
	err := listen(ctx, sync.OnceFunc(func() { written = Append(t, other, Put("a", 0, "body")) }), func(head remote.Position) {
		heard = head
		cancel()
	})
	if written == 0 || heard.Revision != written {
		t.Errorf("heard of %+v, want revision %d; the listener ended with %v", heard, written, err)
	}
}

// WantDamage checks that each read which needs revision 2 of a log fails, and shows no hole.
func WantDamage(t testing.TB, log storage.Log) {
	t.Helper()
	_, followErr := log.Follow(t.Context(), 0)
	_, snapshotErr := log.Snapshot(t.Context(), func(storage.Change) error { return nil })
	for _, err := range []error{followErr, snapshotErr} {
		if !errors.Is(err, storage.ErrUnavailable) || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("got %v, want word of damage", err)
		}
	}
}
