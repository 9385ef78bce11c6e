package authn

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"

	"github.com/keelson-io/keelson/internal/configfile"
)

// clientCAs is one edition of the client CA file.
type clientCAs struct{ roots *x509.CertPool }

// parseClientCAs reads a bundle in PEM. Unlike package x509, it passes over no damaged certificate.
func parseClientCAs(path string, text []byte) (*clientCAs, error) {
	const begin = "-----BEGIN CERTIFICATE-----"
	pieces := bytes.Split(text, []byte(begin))
	if len(pieces) == 1 {
		return nil, configfile.LineError(path, 1, "there is no certificate; the file must hold PEM, from %s on", begin)
	}
	roots, line := x509.NewCertPool(), 1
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
		roots.AddCert(certificate)
	}
	return &clientCAs{roots}, nil
}
