package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
)

// AuthorityProtocol, among the protocols that a client offers in its handshake, asks the server to send the
// authority's certificate after its own. It is never chosen. Others are spared the bytes and a second signature check.
const AuthorityProtocol = "keelson-authority"

// Pin identifies a certificate by its key, so it outlasts the renewal of an authority. It is the SHA-256 of the
// SubjectPublicKeyInfo, in hexadecimal.
func Pin(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}
