package main

import (
	"net/netip"
	"testing"
)

func TestAProxyKnowsItselfUnderAnyName(t *testing.T) {
	for _, listen := range []string{"127.0.0.1:7443", "[::]:7443"} {
		for endpoint, want := range map[string]bool{
			"https://127.0.0.1:7443": true, "127.0.0.1:7443": true, "https://localhost:7443/": true,
			"https://127.0.0.1:6443": false, "https://192.0.2.1:7443": false, "nonsense": false,
		} {
			if got := leadsTo(t.Context(), endpoint, netip.MustParseAddrPort(listen)); got != want {
				t.Errorf("%s, listening on %s: got %v", endpoint, listen, got)
			}
		}
	}
}
