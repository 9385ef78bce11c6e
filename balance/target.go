package balance

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

const (
	// maxEndpoints bounds each list of endpoints, given or learnt.
	maxEndpoints = 1000
	// serviceName is the name under which every API server is known inside its cluster.
	serviceName = "kubernetes.default.svc"
)

// target says how to reach one server.
type target struct {
	// address is the HOST:PORT to connect to.
	address string
	// host goes in the Host header, and in the URL where the connection is not the balancer's to make.
	host string
	// name, if set, is what the certificate must be for, in place of the address.
	name string
}

func parseEndpoints(endpoints []string) ([]target, error) {
	if len(endpoints) == 0 {
		return nil, errors.New("there is no endpoint; give at least one, as https://HOST:PORT")
	}
	if len(endpoints) > maxEndpoints {
		return nil, fmt.Errorf("there are %d endpoints, and the limit is %d", len(endpoints), maxEndpoints)
	}
	targets := make([]target, len(endpoints))
	for i, text := range endpoints {
		address, err := parseEndpoint(text)
		if err != nil {
			// The text is not repeated: a URL may hold a password.
			return nil, fmt.Errorf("endpoint %d of %d %w; give https://HOST:PORT", i+1, len(endpoints), err)
		}
		targets[i] = target{address: address, host: address}
	}
	return targets, nil
}

func parseEndpoint(text string) (address string, err error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil:
		return "", errors.New("is no URL")
	case u.Scheme != "https":
		return "", errors.New("does not use TLS")
	case u.Hostname() == "":
		return "", errors.New("has no host")
	case u.User != nil || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "":
		return "", errors.New("has more than a host and a port")
	case strings.ContainsAny(u.Hostname(), "[]"):
		return "", errors.New("has a stray bracket")
	case strings.Contains(u.Hostname(), ":") && !strings.HasPrefix(u.Host, "["):
		return "", errors.New("has an IPv6 address without brackets")
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "443"), 10, 16)
	if err != nil || port == 0 {
		return "", errors.New("has a port outside 1 to 65535")
	}
	return net.JoinHostPort(u.Hostname(), strconv.FormatUint(port, 10)), nil
}

// at returns the target for one of the addresses that DNS gives for this one's host.
func (t target) at(address string) target {
	name, _, _ := net.SplitHostPort(t.address)
	return target{address: address, host: t.host, name: name}
}
