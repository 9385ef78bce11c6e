package keelson

import (
	"crypto/tls"
	"encoding/pem"
)

// certificateSource is the type of tls.Config's GetCertificate.
type certificateSource = func(*tls.ClientHelloInfo) (*tls.Certificate, error)

// present returns where the serving certificate comes from: own, unless the Config gives one. The administrator's
// clients then trust that one.
func (s *Server) present(given *tls.Certificate, own certificateSource) certificateSource {
	if given == nil {
		return own
	}
	s.presented = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: given.Certificate[0]})
	return func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return given, nil }
}
