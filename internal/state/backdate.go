package state

import (
	"time"

	"github.com/keelson-io/keelson/storage"
)

// Backdate makes the writes so far to one scope valid from an earlier time. What the transaction changes in other
// scopes, such as a quota, happens when it is recorded.
func (t *Txn) Backdate(scope storage.Scope, valid time.Time) {
	for i := range t.txn.Changes {
		if c := &t.txn.Changes[i]; c.Scope == scope && valid.Before(c.Recorded) {
			c.Valid = valid
		}
	}
}
