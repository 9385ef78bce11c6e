package authn

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/keelson-io/keelson/internal/guard/pki"
)

const (
	algorithm = "ES256"
	// scalarSize is the length of each half of a signature.
	scalarSize = 32
)

var errNotOurs = errors.New("the token was not issued by this server")

// headerOf returns the encoded header of a key's tokens.
func headerOf(key pki.TokenKey) string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"alg":%q,"kid":%q}`, algorithm, key.ID))
}

// signJWT returns the claims as a compact token (RFC 7515).
func signJWT(key pki.TokenKey, claims *claims) (string, error) {
	payload, err := json.Marshal(claims)
	if err != nil {
		return "", err
	}
	encode := base64.RawURLEncoding.EncodeToString
	signed := headerOf(key) + "." + encode(payload)
	digest := sha256.Sum256([]byte(signed))
	r, s, err := ecdsa.Sign(rand.Reader, key.Private, digest[:])
	if err != nil {
		return "", err
	}
	var signature [2 * scalarSize]byte
	r.FillBytes(signature[:scalarSize])
	s.FillBytes(signature[scalarSize:])
	return signed + "." + encode(signature[:]), nil
}

// verifyJWT returns the claims of a token that one of the keys signed, and that key's id. The header is
// compared and never read, so a token cannot choose its algorithm, and nothing is parsed before the
// signature is known to be good.
func verifyJWT(keys []pki.TokenKey, token string) (*claims, string, error) {
	parts := strings.SplitN(token, ".", 3)
	i := slices.IndexFunc(keys, func(key pki.TokenKey) bool { return headerOf(key) == parts[0] })
	if len(parts) != 3 || i < 0 {
		return nil, "", errNotOurs
	}
	signature, err := base64.RawURLEncoding.Strict().DecodeString(parts[2])
	if err != nil || len(signature) != 2*scalarSize {
		return nil, "", errNotOurs
	}
	digest := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	r, s := new(big.Int).SetBytes(signature[:scalarSize]), new(big.Int).SetBytes(signature[scalarSize:])
	if !ecdsa.Verify(&keys[i].Private.PublicKey, digest[:], r, s) {
		return nil, "", errNotOurs
	}
	var c claims
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &c) != nil {
		return nil, "", errNotOurs
	}
	return &c, keys[i].ID, nil
}
