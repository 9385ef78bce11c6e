package state

import "errors"

// RestoreResource is that of the one record which a store has while a backup is being restored into it.
const RestoreResource = "restores.keelson.dev"

// ErrUnfinished is the reason not to serve, or write to, a store that has such a record.
var ErrUnfinished = errors.New("the store holds a restore or a migration that has not finished; run that command again")
