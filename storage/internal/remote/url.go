package remote

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	defaultTimeout   = 5 * time.Second
	maxPasswordBytes = 64 << 10

	escapeAdvice = "write @ / ? # & % in a password as %40 %2F %3F %23 %26 %25, or name a file with password_file="
)

// URL is SCHEME://[USER[:PASSWORD]@]HOST[:PORT][,...][/PATH][?NAME=VALUE&...].
type URL struct {
	User, Password string
	Hosts          []string
	Path           string // without its first slash
	// Options lacks password, password_file and timeout, which are the same for every store.
	Options url.Values
	Timeout time.Duration
}

// ParseURL reads the URL of a store. Its errors repeat no part of the text: once that is malformed, there
// is no telling which part is the password.
func ParseURL(text string, schemes ...string) (URL, error) {
	scheme, rest, ok := strings.Cut(strings.TrimSpace(text), "://")
	if !ok || !slices.Contains(schemes, strings.ToLower(scheme)) {
		return URL{}, fmt.Errorf("the URL must start with %s://", schemes[0])
	}
	rest, query, _ := strings.Cut(rest, "?")
	authority, path, _ := strings.Cut(rest, "/")
	if strings.Contains(path+query, "@") || strings.Contains(text, "#") {
		return URL{}, errors.New("the URL has an @ after its host, or a #; " + escapeAdvice)
	}
	at := strings.LastIndex(authority, "@")
	user, password, _ := strings.Cut(authority[:max(at, 0)], ":")
	u := URL{User: user, Password: password, Path: path, Timeout: defaultTimeout}
	for _, part := range []*string{&u.User, &u.Password, &u.Path} {
		var err error
		if *part, err = url.PathUnescape(*part); err != nil {
			return URL{}, errors.New("the URL has a % that starts no escape; " + escapeAdvice)
		}
	}
	if hosts := authority[at+1:]; hosts != "" {
		u.Hosts = strings.Split(hosts, ",")
	}
	if slices.ContainsFunc(u.Hosts, func(host string) bool { return !validHost(host) }) {
		return URL{}, errors.New("the URL's hosts must have the form HOST[:PORT][,HOST[:PORT]...], with IPv6 addresses in brackets")
	}
	if err := u.readOptions(query); err != nil {
		return URL{}, err
	}
	return u, nil
}

func validHost(host string) bool {
	name, port, err := net.SplitHostPort(host)
	if err != nil {
		name, port, err = net.SplitHostPort(host + ":1")
	}
	number, _ := strconv.Atoi(port)
	return err == nil && name != "" && !strings.ContainsAny(name, " \t\r\n=&") && number > 0 && number < 1<<16
}

func (u *URL) readOptions(query string) (err error) {
	u.Options = url.Values{}
	for option := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		name, value, ok := strings.Cut(option, "=")
		// As for libpq, a plus is a plus.
		if value, err = url.PathUnescape(value); err != nil || !ok {
			return errors.New("the URL's options must have the form NAME=VALUE&NAME=VALUE; " + escapeAdvice)
		}
		u.Options.Set(name, value)
	}
	if password, ok := u.Take("password"); ok {
		u.Password = password
	}
	if path, ok := u.Take("password_file"); ok {
		if u.Password != "" {
			return errors.New("the URL has both a password and a password_file; keep one")
		}
		if u.Password, err = readPassword(path); err != nil {
			return fmt.Errorf("read the URL's password_file: %w", err)
		}
	}
	if timeout, ok := u.Take("timeout"); ok {
		if u.Timeout, err = time.ParseDuration(timeout); err != nil || u.Timeout <= 0 {
			return errors.New("the URL's timeout must be a positive duration, such as 5s")
		}
	}
	return nil
}

// Take removes an option and returns it.
func (u *URL) Take(name string) (value string, given bool) {
	defer u.Options.Del(name)
	return u.Options.Get(name), u.Options.Has(name)
}

// readPassword returns a file's first line.
func readPassword(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", errors.Unwrap(err) // without the path, in case it is the password itself
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxPasswordBytes+1))
	if err != nil {
		return "", err
	}
	line, _, _ := bytes.Cut(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\n"))
	if line = bytes.TrimSuffix(line, []byte("\r")); len(line) == 0 || len(text) > maxPasswordBytes || bytes.IndexByte(line, 0) >= 0 {
		return "", errors.New("it must have the password on its first line, in UTF-8, and be at most 64 KiB long")
	}
	return string(line), nil
}
