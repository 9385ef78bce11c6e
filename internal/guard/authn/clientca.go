package authn

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"slices"

	"github.com/keelson-io/keelson/internal/configfile"
)

// clientCAs is one edition of the client CA file.
type clientCAs struct {
	roots *x509.CertPool
	// bundle has the certificates alone: the file may hold a key too.
	bundle []byte
}

// ClientCAs returns, in PEM, the certificates of all authorities whose clients may sign in.
func (a *Authenticator) ClientCAs() []byte {
	own := a.authority.Current().CertificatePEM()
	if given := a.sources.clientCAs.Current(a.now()); given != nil {
		return slices.Concat(own, given.bundle)
	}
	return own
}

// parseClientCAs reads a bundle in PEM. Unlike package x509, it passes over no damaged certificate.
func parseClientCAs(path string, text []byte) (*clientCAs, error) {
	const begin = "-----BEGIN CERTIFICATE-----"
	pieces := bytes.Split(text, []byte(begin))
	if len(pieces) == 1 {
		return nil, configfile.LineError(path, 1, "there is no certificate; the file must hold PEM, from %s on", begin)
	}
	given, line := &clientCAs{roots: x509.NewCertPool()}, 1
	for i, piece := range pieces[1:] {
		line += bytes.Count(pieces[i], []byte("\n"))
		block, _ := pem.Decode(append([]byte(begin), piece...))
		if block == nil || block.Type != "CERTIFICATE" {
			return nil, configfile.LineError(path, line, "this certificate is cut off, or is not base64")
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, configfile.LineError(path, line, "this certificate is damaged: %w", err)
		}
		given.roots.AddCert(certificate)
		given.bundle = append(given.bundle, pem.EncodeToMemory(block)...)
	}
	return given, nil
}
