package pki

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"
)

// maxTokenKeys bounds the key set, which relying parties download.
const maxTokenKeys = 16

// ErrNoSuchKey means that no token key has an id.
var ErrNoSuchKey = errors.New("there is no such token key")

// TokenKey is a key for service account tokens.
type TokenKey struct {
	// ID is the "kid" of its tokens.
	ID      string
	Created time.Time
	Private *ecdsa.PrivateKey
}

func tokenKey(private *ecdsa.PrivateKey, created time.Time) TokenKey {
	point, _ := private.PublicKey.Bytes() // It fails only for an unknown curve.
	sum := sha256.Sum256(point)
	return TokenKey{ID: hex.EncodeToString(sum[:8]), Created: created.UTC().Truncate(time.Second), Private: private}
}

// TokenKeys returns the keys whose tokens are good, the newest first. That one signs. Do not change the slice.
func (a *Authority) TokenKeys() []TokenKey { return a.tokenKeys }

// WithNewTokenKey returns an authority that signs tokens with a new key, and still accepts those of the others.
func (a *Authority) WithNewTokenKey(now time.Time) (*Authority, error) {
	if len(a.tokenKeys) >= maxTokenKeys {
		return nil, fmt.Errorf("there are %d token keys, which is the limit; retire one first", maxTokenKeys)
	}
	private, err := newKey()
	if err != nil {
		return nil, err
	}
	next := a.successor()
	next.tokenKeys = slices.Concat([]TokenKey{tokenKey(private, now)}, a.tokenKeys)
	return next, nil
}

// WithoutTokenKey returns an authority that no longer accepts the tokens of a key.
func (a *Authority) WithoutTokenKey(id string) (*Authority, error) {
	switch i := slices.IndexFunc(a.tokenKeys, func(key TokenKey) bool { return key.ID == id }); i {
	case -1:
		return nil, fmt.Errorf("%w: %q", ErrNoSuchKey, id)
	case 0:
		return nil, fmt.Errorf("the token key %s is the one that signs; rotate first", id)
	default:
		next := a.successor()
		next.tokenKeys = slices.Delete(slices.Clone(a.tokenKeys), i, i+1)
		return next, nil
	}
}
