package client

import (
	"slices"
	"testing"
)

func TestServersAreHTTPSAndOfOneWorkspace(t *testing.T) {
	servers, err := ParseServers([]string{" https://a:6443/clusters/team/ ", "https://[::1]/clusters/team"})
	if err != nil || servers.Prefix != "/clusters/team" || !slices.Equal(servers.Endpoints, []string{"https://a:6443", "https://[::1]"}) {
		t.Errorf("got %+v, %v", servers, err)
	}
	for _, urls := range [][]string{
		{"a:6443"}, {"http://a"}, {"https://ann:secret@a"}, {"https://a/api"}, {"https://a/clusters/"}, {"https://a/clusters/*"},
		{"https://a/clusters/x/at/1"}, {"https://a?x"}, {"https://a", "https://b/clusters/team"},
	} {
		if _, err := ParseServers(urls); err == nil {
			t.Errorf("%q is accepted", urls)
		}
	}
}

func FuzzAServerThatIsAcceptedReadsBackTheSame(f *testing.F) {
	f.Add("https://a:6443/clusters/team/")
	f.Add("https://[fe80::1%25eth0]:6443")
	f.Fuzz(func(t *testing.T, text string) {
		servers, err := ParseServers([]string{text})
		if err != nil {
			return
		}
		again, err := ParseServers([]string{servers.Endpoints[0] + servers.Prefix})
		if err != nil || again.Prefix != servers.Prefix || again.Endpoints[0] != servers.Endpoints[0] {
			t.Errorf("%q gave %+v, and that %+v (%v)", text, servers, again, err)
		}
	})
}
