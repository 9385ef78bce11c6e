package authn

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strings"
)

// scalarSize is the length of each half of an ES256 signature.
const scalarSize = 32

var errNotOurs = errors.New("the token was not issued by this server")

// signJWT returns the claims as a compact ES256 token (RFC 7515).
func signJWT(key *ecdsa.PrivateKey, claims *claims) (string, error) {
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	if err != nil {
		return "", err
	}
	payload, err := json.Marshal(claims)
	if err != nil {
		return "", err
	}
	encode := base64.RawURLEncoding.EncodeToString
	keyID := sha256.Sum256(public)
	signed := encode(fmt.Appendf(nil, `{"alg":"ES256","kid":%q}`, encode(keyID[:]))) + "." + encode(payload)
	digest := sha256.Sum256([]byte(signed))
	r, s, err := ecdsa.Sign(rand.Reader, key, digest[:])
	if err != nil {
		return "", err
	}
	var signature [2 * scalarSize]byte
	r.FillBytes(signature[:scalarSize])
	s.FillBytes(signature[scalarSize:])
	return signed + "." + encode(signature[:]), nil
}

// verifyJWT returns the claims of a token that key signed. The header is never read, so a token cannot
// choose its algorithm, and nothing is parsed before the signature is known to be good.
func verifyJWT(key *ecdsa.PublicKey, token string) (*claims, error) {
	parts := strings.SplitN(token, ".", 3)
	if len(parts) != 3 {
		return nil, errNotOurs
	}
	signature, err := base64.RawURLEncoding.Strict().DecodeString(parts[2])
	if err != nil || len(signature) != 2*scalarSize {
		return nil, errNotOurs
	}
	digest := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	r, s := new(big.Int).SetBytes(signature[:scalarSize]), new(big.Int).SetBytes(signature[scalarSize:])
	if !ecdsa.Verify(key, digest[:], r, s) {
		return nil, errNotOurs
	}
	var c claims
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &c) != nil {
		return nil, errNotOurs
	}
	return &c, nil
}
