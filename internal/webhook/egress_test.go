package webhook

import (
	"net/netip"
	"testing"
)

func TestEgressAllowsWhatItNamesAndNothingElse(t *testing.T) {
	egress, err := ParseEgress([]string{"0.0.0.0/8", "192.0.2.0/24:443", " 198.51.100.7", "[2001:db8::/32]:8443", "2001:db9::1"})
	if err != nil {
		t.Fatal(err)
	}
	for address, want := range map[string]bool{
		"192.0.2.9:443": true, "[::ffff:192.0.2.9]:443": true, "198.51.100.7:1": true, "[2001:db8::5]:8443": true, "[2001:db9::1]:2": true,
		"192.0.2.9:444": false, "192.0.3.9:443": false, "198.51.100.8:1": false, "[2001:db8::5]:443": false,
		"0.0.0.0:1": false, "[2001:db9::1%eth0]:2": false, "example.com:443": false,
	} {
		if egress.allows(address) != want {
			t.Errorf("whether %s is allowed is not %v", address, want)
		}
	}
}

func TestAnEgressThatMayBeAMistakeIsRefused(t *testing.T) {
	for _, item := range []string{"", "example.com", "192.0.2.1/24", "192.0.2.1:0", "192.0.2.1:65536", "192.0.2.1:", "fe80::1%eth0", "*"} {
		if _, err := ParseEgress([]string{item}); err == nil {
			t.Errorf("%q is accepted", item)
		}
	}
}

func FuzzAnEgressAllowsNoAddressOutsideItsRange(f *testing.F) {
	f.Add("192.0.2.0/24:443", "192.0.2.1:443")
	f.Add("::ffff:192.0.2.1", "[::ffff:192.0.2.1]:1")
	f.Fuzz(func(t *testing.T, item, address string) {
		if egress, err := ParseEgress([]string{item}); err == nil && egress.allows(address) {
			if to := netip.MustParseAddrPort(address).Addr().Unmap(); netip.PrefixFrom(to, egress[0].Bits()).Masked() != egress[0].Prefix {
				t.Errorf("%q allows %q", item, address)
			}
		}
	})
}
