package pace

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func advised(a Advice) *Pace {
	p := New()
	p.Observe(http.Header{Header: {a.String()}})
	return p
}

// storm lets all nodes act at once, and returns how many of their calls fall into each second.
func storm(nodes, calls int, advice Advice, wait func(*Pace)) []int {
	var mu sync.Mutex
	var all sync.WaitGroup
	began, perSecond := time.Now(), make([]int, 600)
	for range nodes {
		all.Go(func() {
			p := advised(advice)
			for range calls {
				wait(p)
				mu.Lock()
				perSecond[time.Since(began)/time.Second]++
				mu.Unlock()
			}
		})
	}
	all.Wait()
	return perSecond[:time.Since(began)/time.Second+1]
}

func TestStormsStayNearTheServersShareFromTheirFirstSecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		advice := Advise(5000, 0)
		for _, waiting := range []int{1, 3} {
			got := storm(5000, 3, advice, func(p *Pace) { _ = p.Write(t.Context(), waiting) })
			if slices.Max(got) > writes*5/4 || len(got) > 15000/writes+1 {
				t.Errorf("writes by the second, in rows of %d: %v", waiting, got)
			}
		}
		if got := storm(5000, 1, advice, func(p *Pace) { _ = p.Retry(t.Context(), 1) }); slices.Max(got) > returns*3/2 {
			t.Errorf("returns by the second: %v", got)
		}
		if got := storm(5000, 1, advice, func(p *Pace) { p.RetryWatch(t.Context(), 1) }); len(got) < 35 || len(got) > 40 {
			t.Errorf("watches by the second: %v", got)
		}
		if got := storm(3, 100, Advise(3, 0), func(p *Pace) { _ = p.Write(t.Context(), 1) }); len(got) > 1 {
			t.Errorf("three nodes were held up: %v", got)
		}
	})
}

func TestWritesThatWaitTogetherGoOutInRowsOfBoundedLength(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, rows := advised(Advise(5000, 0)), map[time.Time]int{}
		for waiting := 2 * longestRow; waiting > 0; waiting-- {
			_ = p.Write(t.Context(), waiting)
			rows[time.Now()]++
		}
		if len(rows) != 2 || rows[time.Now()] != longestRow {
			t.Errorf("writes by their time: %v", rows)
		}
	})
}

func TestNoAdviceLetsANodeLookSilent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		nodes, busy := random.IntN(1<<random.IntN(24)), random.Float64()
		a, calm := Advise(nodes, busy), Advise(nodes, 0)
		if longest := advised(a).Heartbeat() + a.Return; longest > 45*time.Second || parse(a.String()) != a {
			t.Fatalf("%d nodes at %v are advised %v", nodes, busy, a)
		}
		if a.Heartbeat < calm.Heartbeat || a.Write < calm.Write || a.Return < calm.Return {
			t.Fatalf("a busy server advises %v, and a calm one %v", a, calm)
		}
	}
	if a := Advise(1200, 1); a.Heartbeat != 2*Heartbeat || a.Return < 2*Advise(1200, 0).Return || a.Write != time.Second {
		t.Errorf("a server at its capacity advises %v", a)
	}
}

func TestAReportThatTimesOutIsSentAgainBeforeTheNodeLooksSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := storm(1000, 1, Advise(5000, 1), func(p *Pace) {
			time.Sleep(p.Heartbeat())
			sent := time.Now()
			time.Sleep(15 * time.Second)
			p.RetryReport(t.Context(), 1, sent)
		})
		if len(got) > 45 {
			t.Errorf("second tries by the second: %v", got)
		}
	})
}

func TestRetryAfterHoldsBackWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := New(), time.Now()
		p.Observe(http.Header{"Retry-After": {"3"}})
		if _ = p.Write(t.Context(), 1); time.Since(began) < 3*time.Second || time.Since(began) > 6*time.Second {
			t.Errorf("the write waited %v", time.Since(began))
		}
	})
}

func FuzzAnyAdviceIsWithinBounds(f *testing.F) {
	f.Add("heartbeat=0s, write=-1h, return=9999h, later=1")
	f.Fuzz(func(t *testing.T, text string) {
		if a := parse(text); a.Heartbeat < time.Second || a.Heartbeat > maxHeartbeat || min(a.Write, a.Return) < 0 || a.Write > maxWrite || a.Return > maxReturn {
			t.Errorf("%q gives %v", text, a)
		}
	})
}
