package etcdops

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/keelson-io/keelson/internal/atomicfile"
	"github.com/keelson-io/keelson/internal/configfile"
)

const (
	maxArchiveBytes  = 256 << 20
	maxUnpackedBytes = 1 << 30
	maxEntries       = 10_000
	maxSumsBytes     = 1 << 20
	sumsFile         = "SHA256SUMS"
)

func archiveName(version string) string {
	return fmt.Sprintf("etcd-v%s-linux-%s.tar.gz", version, runtime.GOARCH)
}

// checkReleaseURL asks for TLS, since the checksum comes the same way as the archive.
func checkReleaseURL(text string) error {
	u, err := url.Parse(text)
	return unless(err == nil && isPrivateChannel(u) && u.Host != "" && u.User == nil && u.RawQuery == "" && u.Fragment == "",
		"must be an https:// URL, or http:// on a loopback address, with no password and no query")
}

func isPrivateChannel(u *url.URL) bool {
	return u.Scheme == "https" || u.Scheme == "http" && net.ParseIP(u.Hostname()).IsLoopback()
}

// fetch opens the version's archive in the cache, which it first downloads if it is not there.
func (i *instance) fetch(ctx context.Context) (*os.File, error) {
	dir, name := filepath.Join(i.cacheDir(), "v"+i.Version), archiveName(i.Version)
	archive, sums := filepath.Join(dir, name), filepath.Join(dir, sumsFile)
	switch {
	case !exists(archive):
		from := strings.TrimSuffix(i.ReleaseURL, "/") + "/v" + i.Version + "/"
		i.say("  download %s", from+name)
		err := os.MkdirAll(dir, 0o755)
		if err == nil {
			err = atomicfile.Fill(sums, func(file *os.File) error { return i.download(ctx, from+sumsFile, file, maxSumsBytes) })
		}
		if err == nil {
			err = atomicfile.Fill(archive, func(file *os.File) error {
				if err := i.download(ctx, from+name, file, maxArchiveBytes); err != nil {
					return err
				}
				return verifySum(file.Name(), name, sums)
			})
		}
		if err != nil {
			return nil, fmt.Errorf("%w; check the version, or put %s into %s by hand", err, name, dir)
		}
	case !exists(sums):
		i.say("  %s is used unchecked, as there is no %s beside it", archive, sumsFile)
	default:
		if err := verifySum(archive, name, sums); err != nil {
			return nil, fmt.Errorf("%w; remove %s, and it is downloaded again", err, dir)
		}
	}
	return os.Open(archive)
}

func (m *Machine) download(ctx context.Context, from string, to io.Writer, limit int64) error {
	ctx, to, done := m.unlessStalled(ctx, to)
	defer done()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, from, nil)
	if err != nil {
		return err
	}
	client := http.Client{CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		return unless(isPrivateChannel(next.URL) && len(earlier) < 10, "the server redirects too often, or to a URL without TLS")
	}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("download %s: the answer is %d", from, response.StatusCode)
	}
	if _, err := io.Copy(to, http.MaxBytesReader(nil, response.Body, limit)); errors.As(err, new(*http.MaxBytesError)) {
		return fmt.Errorf("download %s: it has more than %d MiB", from, limit>>20)
	} else if err != nil {
		return fmt.Errorf("download %s: %w", from, err)
	}
	return nil
}

// unlessStalled returns a context that ends when nothing has been written for the machine's Timeout.
func (m *Machine) unlessStalled(ctx context.Context, w io.Writer) (_ context.Context, _ io.Writer, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(m.Timeout, func() { cancel(fmt.Errorf("nothing arrived for %v (--timeout)", m.Timeout)) })
	return ctx, watchedWriter{w, func() { timer.Reset(m.Timeout) }}, func() { timer.Stop(); cancel(nil) }
}

type watchedWriter struct {
	to       io.Writer
	progress func()
}

func (w watchedWriter) Write(p []byte) (int, error) {
	w.progress()
	return w.to.Write(p)
}

// verifySum compares a file with what a list in the form of sha256sum says about a name.
func verifySum(path, name, sums string) error {
	list, err := configfile.Text(sums)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return err
	}
	for line := range strings.Lines(string(list)) {
		if fields := strings.Fields(line); len(fields) == 2 && filepath.Base(strings.TrimPrefix(fields[1], "*")) == name {
			return unless(strings.EqualFold(fields[0], hex.EncodeToString(hash.Sum(nil))), name+" does not have the checksum in "+sumsFile)
		}
	}
	return fmt.Errorf("%s has no checksum for %s", sumsFile, name)
}

// unpack copies etcd's programs from an archive into an empty folder. It writes three names of its own and nothing
// else, so no path or link in the archive has any effect.
func unpack(archive io.Reader, dir string) error {
	plain, err := gzip.NewReader(archive)
	if err != nil {
		return fmt.Errorf("it is no .tar.gz: %w", err)
	}
	entries, total := tar.NewReader(io.LimitReader(plain, 2*maxUnpackedBytes)), int64(0)
	for range maxEntries {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			// gzip checks its own sum only at the end.
			if _, err := io.CopyN(io.Discard, plain, 1<<20); !errors.Is(err, io.EOF) {
				return errors.New("it is damaged")
			}
			return unless(exists(filepath.Join(dir, "etcd")), "it has no program named etcd")
		}
		if err != nil {
			return fmt.Errorf("it is damaged: %w", err)
		}
		if header.Size > maxUnpackedBytes-total {
			return fmt.Errorf("it unpacks to more than %d MiB", maxUnpackedBytes>>20)
		}
		total += max(header.Size, 0)
		name := path.Clean(header.Name)
		if header.Typeflag != tar.TypeReg || !filepath.IsLocal(name) || strings.Count(name, "/") > 1 ||
			!slices.Contains([]string{"etcd", "etcdutl", "etcdctl"}, path.Base(name)) {
			continue
		}
		file, err := os.OpenFile(filepath.Join(dir, path.Base(name)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, entries)
		if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
			return fmt.Errorf("unpack %s: %w", path.Base(name), err)
		}
	}
	return fmt.Errorf("it has more than %d entries", maxEntries)
}
