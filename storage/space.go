package storage

import "context"

// Sized is a Log that can tell how much room it has, so that a server can refuse growth before the store does.
type Sized interface {
	Space(ctx context.Context) (Space, error)
}

// Space is a store's room, in its own bytes.
type Space struct {
	// Used is what its data takes, and Free what more it could take.
	Used, Free int64
	// Share, if set, is the most that one log should take of a store that other programs may use too.
	Share int64
}
