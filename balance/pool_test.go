package balance

import (
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"testing"
	"time"
)

func poolOf(policy Policy, addresses ...string) *pool {
	p := newPool(policy, 10*time.Second, slog.New(slog.DiscardHandler))
	p.random = rand.New(rand.NewPCG(1, 2))
	targets, _ := parseEndpoints(addresses)
	p.setGiven(targets)
	return p
}

func TestAnEndpointReturnsGradually(t *testing.T) {
	for policy, whole := range map[Policy]float64{Spread: 0.5, LocalFirst: 1} {
		p, start := poolOf(policy, "a", "b"), time.Now()
		a := p.all()[0]
		p.eject(a, start, errors.New("down"))
		p.admit(a, start.Add(time.Second))
		for seconds, part := range map[time.Duration]float64{0: 0, 1: 0, 3: 0.2, 6: 0.5, 11: 1, 60: 1} {
			const picks = 4000
			n := 0
			for range picks {
				if e, _ := p.pick(start.Add(seconds*time.Second), false, nil); e == a {
					n++
				}
			}
			if share := float64(n) / picks; math.Abs(share-part*whole) > 0.04 {
				t.Errorf("policy %d: after %d s its share is %.2f, want %.2f", policy, seconds, share, part*whole)
			}
		}
	}
}

func TestTenantsLeaveOnlyForSomewhereBetter(t *testing.T) {
	p, start := poolOf(Spread, "a", "b"), time.Now()
	a, b := p.all()[0], p.all()[1]
	var watch, connection bool
	p.lodge(a, &tenant{leave: func() { watch = true }})
	p.lodge(a, &tenant{costly: true, leave: func() { connection = true }})
	expect := func(when string, after time.Duration, silent, wantWatch, wantConnection bool) {
		watch, connection = false, false
		p.eject(a, start.Add(after), errors.New("down"))
		if p.vacate(a, start.Add(after), silent); watch != wantWatch || connection != wantConnection {
			t.Errorf("%s: the watch leaves: %v, the connection leaves: %v", when, watch, connection)
		}
	}
	expect("unready", 0, false, true, false)
	expect("silent", time.Second, true, true, true)
	expect("unready for long", 10*time.Second, false, true, true)
	p.eject(b, start.Add(11*time.Second), errors.New("down"))
	expect("all down", 11*time.Second, true, false, false)
}

func TestRetriesStayWithinTheBudget(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var b budget
		start := time.Now()
		now, granted := start, 0
		const requests = 5000
		for range requests {
			now = now.Add(time.Duration(random.IntN(2000)) * time.Microsecond)
			for b.earn(); b.spend(now); {
				granted++
			}
		}
		want := maxSavedRetries + requests/requestsPerRetry + now.Sub(start).Seconds()*retriesPerSecond
		if math.Abs(float64(granted)-want) > 2 {
			t.Errorf("seed %d: %d retries, want %.0f", seed, granted, want)
		}
	}
}

func FuzzParseEndpoint(f *testing.F) {
	for _, seed := range []string{"https://a:1", "a", " https://[::1]/ ", "http://a", "https://a:0", "https://u:p@a", "::1", "https://a/b", "]", "a]:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if address, err := parseEndpoint(text); err == nil && !validAddress(address) {
			t.Errorf("%q gives %q", text, address)
		}
	})
}

func validAddress(address string) bool {
	host, port, err := net.SplitHostPort(address)
	return err == nil && host != "" && port != "0"
}
