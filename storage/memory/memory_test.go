package memory_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
	"github.com/keelson-io/keelson/storage/storagetest"
)

func TestContract(t *testing.T) {
	storagetest.Run(t, storagetest.Driver{MoreSeeds: 6, New: func(*testing.T) func() (storage.Log, error) {
		return func() (storage.Log, error) { return memory.New(), nil }
	}})
}

func TestRevisionsStartAtTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if head, err := memory.New().Head(t.Context()); err != nil || head != time.Now().UnixMicro() {
			t.Fatalf("got head %d and error %v, want %d", head, err, time.Now().UnixMicro())
		}
	})
}
