package agent

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"

	"k8s.io/client-go/util/cert"

	"github.com/keelson-io/keelson/internal/agent/join"
	"github.com/keelson-io/keelson/internal/agent/pace"
	"github.com/keelson-io/keelson/internal/atomicfile"
	"github.com/keelson-io/keelson/internal/guard/pki"
)

// trust returns what the servers are checked against: the authority that was given, or the one in the file, or the
// one that the token pins. It keeps that in the file, if there is one.
func trust(ctx context.Context, c *Config, file string) (_ *x509.CertPool, err error) {
	var stored []byte
	if file != "" {
		if stored, err = os.ReadFile(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	text := c.Authority
	switch {
	case text != nil:
	case stored != nil:
		text = stored
	case c.Token.Bearer == "":
		return nil, errors.New(`the node has not joined yet; pass --token with one from "keelson token create"`)
	case c.Token.Pin == "":
		return nil, errors.New("the token has no pin by which to recognise the server; " +
			`give all that "keelson token create" prints, or pass --certificate-authority`)
	default:
		if text, err = fetchAuthority(ctx, c); err != nil {
			return nil, err
		}
	}
	authorities, err := cert.ParseCertsPEM(text)
	if err != nil {
		return nil, fmt.Errorf("read the certificate authority: %w", err)
	}
	if c.Authority == nil && c.Token.Pin != "" &&
		!slices.ContainsFunc(authorities, func(a *x509.Certificate) bool { return pki.Pin(a) == c.Token.Pin }) {
		return nil, fmt.Errorf("the token is of another cluster than the one that %s belongs to; pick another --data-dir", file)
	}
	if file != "" && !slices.Equal(text, stored) {
		if err := atomicfile.Write(file, text); err != nil {
			return nil, err
		}
	}
	return cert.NewPoolFromBytes(text)
}

func fetchAuthority(ctx context.Context, c *Config) ([]byte, error) {
	var authority *x509.Certificate
	err := persist(ctx, c.Logger, func() (final bool, err error) {
		authority, err = join.Authority(ctx, c.Servers.Endpoints, c.Token.Pin)
		return errors.Is(err, join.ErrWrongServer), err
	})
	if err != nil {
		return nil, err
	}
	return cert.EncodeCertificates(authority)
}

// persist repeats a step in joining until it succeeds or fails for good. A node may well start before its server.
func persist(ctx context.Context, logger *slog.Logger, step func() (final bool, err error)) error {
	for failures, waits := 1, pace.New(); ; failures++ {
		final, err := step()
		if err == nil || final {
			return err
		}
		if failures%10 == 1 && ctx.Err() == nil {
			logger.Warn("cannot join yet, and will keep trying", "error", err)
		}
		if err := waits.Retry(ctx, failures); err != nil {
			return err
		}
	}
}
