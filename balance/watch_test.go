package balance_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keelson-io/keelson/balance"
)

func event(kind string, revision int) string {
	return fmt.Sprintf(`{"type":%q,"object":{"metadata":{"resourceVersion":"%d"}}}`+"\n", kind, revision)
}

func endOfObjects(revision int) string {
	const mark = `"annotations":{"k8s.io/initial-events-end":"true"}`
	return fmt.Sprintf(`{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"%d",%s}}}`+"\n", revision, mark)
}

const expired = `{"type":"ERROR","object":{"kind":"Status","metadata":{},"code":410}}` + "\n"

func stream(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, text)
	w.(http.Flusher).Flush()
}

// leg is what one request of a watch must ask, and what it gets: a code, or a stream that then ends.
type leg struct {
	query string
	code  int
	sends string
}

func TestHowAWatchGoesOn(t *testing.T) {
	const marked = "allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan&sendInitialEvents=true&watch=1"
	added := event("ADDED", 7) + event("ADDED", 3)
	for name, c := range map[string]struct {
		query string
		legs  []leg
		want  string
	}{
		"from the last whole event": {"resourceVersion=5&watch=1", []leg{
			{query: "resourceVersion=5&watch=1", sends: event("ADDED", 6) + `{"type":"MODIFIED","obj`},
			{query: "resourceVersion=6&watch=1", sends: event("MODIFIED", 7) + expired},
		}, event("ADDED", 6) + event("MODIFIED", 7) + expired},
		"from the end of the present objects, which the caller does not see": {"resourceVersion=0&watch=1", []leg{
			{query: marked, sends: added + endOfObjects(9)},
			{query: "resourceVersion=9&watch=1", sends: expired},
		}, added + expired},
		"from the end of a streaming list": {marked, []leg{
			{query: marked, sends: added + endOfObjects(9)},
			{query: "allowWatchBookmarks=true&resourceVersion=9&watch=1", sends: expired},
		}, added + endOfObjects(9) + expired},
		"not from among the present objects": {"watch=1", []leg{{query: marked, sends: added}}, added},
		"on a server with no streaming lists, once something has changed": {"watch=1", []leg{
			{query: marked, code: 422},
			{query: "watch=1", sends: added + event("DELETED", 10)},
			{query: "resourceVersion=10&watch=1", sends: expired},
		}, added + event("DELETED", 10) + expired},
		"in a format that has none":        {"watch=1", []leg{{query: marked, code: 406}, {query: "watch=1", sends: added}}, added},
		"on a server whose store has none": {"watch=1", []leg{{query: marked, sends: expired}, {query: "watch=1", sends: added}}, added},
		"not from a present that has passed": {"resourceVersionMatch=NotOlderThan&sendInitialEvents=false&watch=1", []leg{
			{query: "resourceVersionMatch=NotOlderThan&sendInitialEvents=false&watch=1"},
		}, ""},
		"not if it is refused": {"resourceVersion=5&watch=1", []leg{
			{query: "resourceVersion=5&watch=1", sends: event("ADDED", 6)},
			{query: "resourceVersion=6&watch=1", code: 403},
		}, event("ADDED", 6)},
		"not for ever if servers end it at once": {"resourceVersion=5&watch=1", []leg{
			{query: "resourceVersion=5&watch=1"}, {query: "resourceVersion=5&watch=1"}, {query: "resourceVersion=5&watch=1"},
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			legs := make(chan leg, len(c.legs))
			for _, l := range c.legs {
				legs <- l
			}
			close(legs)
			handler := func(w http.ResponseWriter, r *http.Request) {
				if l := <-legs; r.URL.RawQuery != l.query {
					t.Errorf("a server got %q, want %q", r.URL.RawQuery, l.query)
				} else if l.code != 0 {
					http.Error(w, "refused", l.code)
				} else {
					stream(w, l.sends)
				}
			}
			f := newFleet(t, handler, handler)
			if got := get(t, f.inOrder(), pods+"?"+c.query); got != c.want || len(legs) > 0 {
				t.Errorf("with %d legs to go, got\n%swant\n%s", len(legs), got, c.want)
			}
		})
	}
}

func TestAWatchEndsAtItsTimeout(t *testing.T) {
	f := newFleet(t, func(w http.ResponseWriter, r *http.Request) {
		stream(w, event("ADDED", 6))
		seconds, _ := strconv.Atoi(r.URL.Query().Get("timeoutSeconds"))
		time.Sleep(time.Duration(seconds) * time.Second)
	})
	if got := get(t, f.inOrder(), pods+"?watch=1&resourceVersion=5&timeoutSeconds=1"); got != event("ADDED", 6) {
		t.Errorf("got %s", got)
	}
}

func TestAWatchLeavesAServerThatTurnsUnready(t *testing.T) {
	stalls := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			stream(w, text)
			<-r.Context().Done()
		}
	}
	f := newFleet(t, stalls(""), stalls(event("ADDED", 6)))
	b := f.balancer(balance.Options{Policy: balance.LocalFirst})
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, pods+"?watch=1&resourceVersion=5", nil)
	response, err := b.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	f.servers[0].unready.Store(true)
	run(t, b)
	if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != event("ADDED", 6) {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestAWatchThatIsCutAtRandomHasNoGapAndNoRepeat(t *testing.T) {
	const last = 2000
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	history := func(after int) string {
		var text strings.Builder
		for revision := after + 1; revision <= last; revision++ {
			text.WriteString(event([]string{"ADDED", "MODIFIED", "DELETED"}[revision%3], revision))
		}
		return text.String() + expired
	}
	handler := func(w http.ResponseWriter, r *http.Request) {
		after, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
		mu.Lock()
		cut := 100 + random.IntN(6000)
		mu.Unlock()
		text := history(after)
		stream(w, text[:min(cut, len(text))])
	}
	f := newFleet(t, handler, handler, handler)
	if got := get(t, f.balancer(balance.Options{Patience: time.Minute}), pods+"?watch=1&resourceVersion=1"); got != history(1) {
		t.Errorf("got %d bytes, want %d", len(got), len(history(1)))
	}
	for i, s := range f.servers {
		if s.requests.Load() == 0 {
			t.Errorf("the watch never came to server %d", i)
		}
	}
}

func TestAWatchThatCannotMoveEndsWhenItsServerStaysUnready(t *testing.T) {
	stalls := func(w http.ResponseWriter, r *http.Request) {
		stream(w, event("ADDED", 6))
		<-r.Context().Done()
	}
	f := newFleet(t, stalls, stalls)
	b := f.balancer(balance.Options{Policy: balance.LocalFirst, Patience: 500 * time.Millisecond})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, pods+"?watch=1", nil)
	response, err := b.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	for _, s := range f.servers {
		s.unready.Store(s.requests.Load() > 0)
	}
	run(t, b)
	if got, _ := io.ReadAll(response.Body); string(got) != event("ADDED", 6) || ctx.Err() != nil {
		t.Errorf("got %q, and %v", got, ctx.Err())
	}
}

func TestOneObjectIsNotTakenForAWatch(t *testing.T) {
	const object = "k8s\x00an object"
	f := newFleet(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/vnd.kubernetes.protobuf")
		_, _ = io.WriteString(w, object)
	})
	for _, url := range []string{pods + "/name?watch=1", "https://cluster/api/v1/namespaces/default?watch=1"} {
		if got := get(t, f.inOrder(), url); got != object {
			t.Errorf("%s: got %q", url, got)
		}
	}
}
