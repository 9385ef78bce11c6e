package webhook

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const dialTimeout = 30 * time.Second

// ErrEgress refuses a connection that an object of a workspace asks for.
var ErrEgress = errors.New("workspaces may not connect to this address; the server's operator can allow it with --workspace-egress")

// Egress is the addresses to which the objects of a workspace may lead the server. The zero Egress has none.
type Egress []destination

// destination is a range of addresses, and a port or else 0 for any.
type destination struct {
	netip.Prefix
	port uint16
}

// ParseEgress reads items of the forms ADDRESS, ADDRESS:PORT, RANGE and RANGE:PORT.
func ParseEgress(items []string) (Egress, error) {
	var egress Egress
	for _, item := range items {
		d, ok := parseDestination(strings.TrimSpace(item))
		if !ok {
			return nil, fmt.Errorf("--workspace-egress %q: give an IP address or a range without host bits, and perhaps a port, "+
				"such as 10.8.0.0/16, 10.8.0.0/16:443 or [fd00::7]:8443", item)
		}
		egress = append(egress, d)
	}
	return egress, nil
}

func parseDestination(text string) (d destination, ok bool) {
	if d.Prefix, ok = parseRange(text); ok {
		return d, true
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		return d, false
	}
	number, err := strconv.ParseUint(port, 10, 16)
	d.Prefix, ok = parseRange(host)
	d.port = uint16(number)
	return d, ok && err == nil && number > 0
}

func parseRange(text string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()), address.Zone() == ""
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix, err == nil && prefix == prefix.Masked() && !prefix.Addr().Is4In6()
}

// allows takes an address as the kernel will get it. No range stands for the unspecified address, which leads to loopback.
func (e Egress) allows(address string) bool {
	to, err := netip.ParseAddrPort(address)
	host := to.Addr().Unmap()
	return err == nil && !host.IsUnspecified() && slices.ContainsFunc(e, func(d destination) bool {
		return d.Contains(host) && (d.port == 0 || d.port == to.Port())
	})
}

// Dialer returns the one way to connect to an address that an object of a workspace names. Outside the root it checks
// each address that a name resolves to, just before it connects. No other workspace may use the connection.
func (c *Client) Dialer(workspace int64) func(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	if workspace == 0 {
		return dialer.DialContext
	}
	dialer.Control = func(_, address string, _ syscall.RawConn) error {
		if !c.Egress.allows(address) {
			return ErrEgress
		}
		return nil
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if len(c.Egress) == 0 {
			return nil, ErrEgress
		}
		conn, err := dialer.DialContext(ctx, network, address)
		// The whole error would tell a tenant what the operator's names resolve to.
		if errors.Is(err, ErrEgress) {
			return nil, ErrEgress
		}
		if _, unresolved := errors.AsType[*net.DNSError](err); unresolved {
			return nil, fmt.Errorf("the name does not resolve, or %w", ErrEgress)
		}
		return conn, err
	}
}
