package etcd

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/keelson-io/keelson/storage/internal/remote"
)

const maxPrefixBytes = 200

type settings struct {
	config              clientv3.Config
	prefix              string
	timeout, historyAge time.Duration
}

func parseURL(text, password string) (s settings, _ error) {
	u, err := remote.ParseURL(text, "etcd")
	if err != nil {
		return s, err
	}
	if len(u.Hosts) == 0 {
		return s, errors.New("the URL names no member; write etcd://HOST:PORT[,HOST:PORT...][/PREFIX]")
	}
	s.timeout, s.prefix = u.Timeout, "/"+cmp.Or(strings.Trim(u.Path, "/"), "keelson")
	if strings.Contains(s.prefix, ":") || len(s.prefix) > maxPrefixBytes {
		return s, fmt.Errorf("the URL's prefix must have no colon and at most %d bytes; separate members by commas alone", maxPrefixBytes)
	}
	if u.User != "" {
		if s.config.Username, s.config.Password = u.User, cmp.Or(u.Password, password); s.config.Password == "" {
			return s, errors.New("the URL's user has no password; give it there, in ETCDCTL_PASSWORD, or in a password_file=")
		}
	} else if u.Password != "" {
		return s, errors.New("the URL has a password and no user; write etcd://USER@HOST:PORT")
	}
	if s.historyAge, err = parseCompaction(&u); err != nil {
		return s, err
	}
	if s.config.TLS, err = parseTLS(&u); err != nil {
		return s, err
	}
	if len(u.Options) > 0 {
		return s, errors.New("the URL has an unknown option; there are tls, cacert, cert, key, compaction, password_file and timeout")
	}
	for _, host := range u.Hosts {
		if _, _, err := net.SplitHostPort(host); err != nil {
			host += ":2379"
		}
		s.config.Endpoints = append(s.config.Endpoints, host)
	}
	s.config.DialTimeout = u.Timeout
	return s, nil
}

func parseCompaction(u *remote.URL) (time.Duration, error) {
	text, given := u.Take("compaction")
	if !given {
		return defaultHistoryAge, nil
	}
	if text == "off" {
		return 0, nil
	}
	age, err := time.ParseDuration(text)
	if err != nil || age < 0 {
		return 0, errors.New("the URL's compaction must be off or a duration, such as 5m")
	}
	return age, nil
}

// parseTLS returns nil if the URL asks for none.
func parseTLS(u *remote.URL) (*tls.Config, error) {
	caFile, hasCA := u.Take("cacert")
	certFile, hasCert := u.Take("cert")
	keyFile, hasKey := u.Take("key")
	wanted := hasCA || hasCert || hasKey
	if text, given := u.Take("tls"); given {
		on, err := strconv.ParseBool(text)
		if err != nil || wanted && !on {
			return nil, errors.New("the URL's tls must be true, or else false and without cacert, cert and key")
		}
		wanted = on
	}
	if !wanted {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if hasCA {
		text, err := readPEM(caFile)
		if config.RootCAs = x509.NewCertPool(); err == nil && !config.RootCAs.AppendCertsFromPEM(text) {
			err = fmt.Errorf("%q has no certificate in PEM form", caFile)
		}
		if err != nil {
			return nil, fmt.Errorf("read the URL's cacert: %w", err)
		}
	}
	if hasCert != hasKey {
		return nil, errors.New("the URL must have both cert and key, or neither")
	}
	if hasCert {
		// The files are read for each connection, so a certificate can be renewed in place.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return readPair(certFile, keyFile) }
		if _, err := readPair(certFile, keyFile); err != nil {
			return nil, fmt.Errorf("read the URL's cert and key: %w", err)
		}
	}
	return config, nil
}

func readPair(certFile, keyFile string) (*tls.Certificate, error) {
	cert, certErr := readPEM(certFile)
	key, keyErr := readPEM(keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	return &pair, err
}

func readPEM(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	return []byte(strings.TrimPrefix(string(text), "\ufeff")), err
}
