package api_test

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
)

// open starts a watch, and returns a function that waits for its next event. At the end that is empty.
func open(t *testing.T, s *servertest.Server, path string, headers ...string) func() servertest.Reply {
	t.Helper()
	response, err := s.Open("GET", path, "", headers...)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("GET %s: %v, %v", path, response, err)
	}
	t.Cleanup(func() { response.Body.Close() })
	lines := bufio.NewReader(response.Body)
	return func() servertest.Reply {
		line, _ := lines.ReadBytes('\n')
		return servertest.Reply{Body: line}
	}
}

func http1(s *servertest.Server) *http.Client {
	config := s.RESTConfig()
	config.NextProtos = []string{"http/1.1"}
	return must(rest.HTTPClientFor(config))
}

func TestAWatchFollowsItsSelectorOverEveryTransport(t *testing.T) {
	for name, opener := range map[string]func(*testing.T, *servertest.Server, string, ...string) func() servertest.Reply{
		"HTTP/2": open,
		"HTTP/1.1": func(t *testing.T, s *servertest.Server, path string, _ ...string) func() servertest.Reply {
			s.Client = http1(s)
			return open(t, s, path)
		},
		"WebSocket": func(t *testing.T, s *servertest.Server, path string, _ ...string) func() servertest.Reply {
			conn, _, err := websocket.Dial(t.Context(), s.URL()+path, &websocket.DialOptions{HTTPClient: http1(s)}) //nolint:bodyclose // Dial does.
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = conn.CloseNow() })
			return func() servertest.Reply {
				_, message, _ := conn.Read(t.Context())
				return servertest.Reply{Body: message}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			label := func(value string) string {
				return version(s.Must(200, "PATCH", secrets+"/s", `{"metadata":{"labels":{"in":"`+value+`"}}}`, mergePatch))
			}
			created := s.Must(201, "POST", secrets, named("s"))
			entered := label("a")
			next := opener(t, s, secrets+"?watch=1&labelSelector=in+in+(a,b)&resourceVersion="+version(created))
			changed, left, back := label("b"), label("c"), label("a")
			s.Must(200, "DELETE", secrets+"/s", "")
			deleted := version(s.Must(200, "GET", secrets, ""))
			for _, want := range [][3]string{
				{"ADDED", entered, "a"}, {"MODIFIED", changed, "b"}, {"DELETED", left, "b"}, {"ADDED", back, "a"}, {"DELETED", deleted, "a"},
			} {
				expect(t, next(), "type", want[0], "object.metadata.resourceVersion", want[1], "object.metadata.labels.in", want[2])
			}

			stopped := make(chan error)
			go func() { stopped <- s.Stop() }()
			if last := next(); len(last.Body) > 0 || <-stopped != nil {
				t.Errorf("the watch went on with %s, or the server did not stop cleanly", last.Body)
			}
		})
	}
}

func TestAPageOfAnotherSiteCannotOpenAWebSocket(t *testing.T) {
	s := start(t)
	for agent, want := range map[string]int{"Mozilla/5.0": http.StatusForbidden, "a-library": http.StatusSwitchingProtocols} {
		header := http.Header{"Origin": {"https://elsewhere.example"}, "User-Agent": {agent}}
		conn, response, _ := websocket.Dial(t.Context(), s.URL()+secrets+"?watch=1", &websocket.DialOptions{HTTPClient: http1(s), HTTPHeader: header}) //nolint:bodyclose // Dial does.
		if response.StatusCode != want {
			t.Errorf("%s got %d", agent, response.StatusCode)
		}
		if conn != nil {
			_ = conn.CloseNow()
		}
	}
}

func TestAPageOfAnotherSiteCannotWriteWithTheBrowsersCertificate(t *testing.T) {
	s := start(t)
	for site, want := range map[string]int{"cross-site": 403, "same-site": 403, "same-origin": 201} {
		s.Must(want, "POST", secrets, named(site), "Sec-Fetch-Site: "+site)
	}
}

func TestInitialEventsEndInABookmarkThatAWatchCanResumeFrom(t *testing.T) {
	s := start(t)
	s.Must(201, "POST", secrets, named("b"))
	last := s.Must(201, "POST", secrets, named("a"))
	next := open(t, s, secrets+"?watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true")
	s.Must(201, "POST", secrets, named("c"))
	expect(t, next(), "type", "ADDED", "object.metadata.name", "a")
	expect(t, next(), "type", "ADDED", "object.metadata.name", "b")
	expect(t, next(), "type", "BOOKMARK", "object.metadata",
		`{"annotations":{"k8s.io/initial-events-end":"true"},"resourceVersion":"`+version(last)+`"}`)
	expect(t, next(), "type", "ADDED", "object.metadata.name", "c")
}

func TestARevisionThatIsGoneOrYetToComeIsAnError(t *testing.T) {
	s := start(t)
	// A memory store starts far above revision 1, which it therefore cannot have.
	for revision, code := range map[string]int{"1": 410, "9000000000000000000": 504} {
		next := open(t, s, secrets+"?watch=1&resourceVersion="+revision)
		expect(t, next(), "type", "ERROR", "object.code", fmt.Sprint(code))
		if more := next(); len(more.Body) > 0 {
			t.Errorf("the watch went on with %s", more.Body)
		}
		s.Must(code, "GET", secrets+"?resourceVersionMatch=Exact&resourceVersion="+revision, "")
		s.Must(code, "GET", secrets+"?limit=1&resourceVersion="+revision, "")
	}
	s.Must(200, "GET", secrets+"?resourceVersion=1", "")
	expect(t, s.Must(504, "GET", secrets+"/s?resourceVersion=9000000000000000000", ""), "details.causes.0.reason", "ResourceVersionTooLarge")
}

func TestAnExpiredContinueTokenComesWithOneThatGoesOn(t *testing.T) {
	s := start(t)
	for _, name := range []string{"a", "b"} {
		s.Must(201, "POST", secrets, named(name))
	}
	token := base64.RawURLEncoding.EncodeToString([]byte(`{"rev":1,"from":{"ns":"default","name":"b"}}`))
	gone := s.Must(410, "GET", secrets+"?limit=1&continue="+token, "")
	expect(t, s.Must(200, "GET", secrets+"?continue="+gone.At("metadata.continue"), ""), "items.0.metadata.name", "b", "items.1", "")
	s.Must(400, "GET", strings.Replace(secrets, "default", "kube-system", 1)+"?continue="+token, "")
}

func TestAPodThatGoesAtOnceIsFirstSeenMarked(t *testing.T) {
	s := start(t)
	created := s.Must(201, "POST", pods, `{"metadata":{"name":"p"},"spec":{"containers":[{"name":"c","image":"i"}]}}`)
	next := open(t, s, pods+"?watch=1&fieldSelector=spec.nodeName%3D&resourceVersion="+version(created))
	s.Must(200, "DELETE", pods+"/p", "")
	expect(t, next(), "type", "MODIFIED", "object.metadata.deletionGracePeriodSeconds", "0")
	expect(t, next(), "type", "DELETED", "object.metadata.deletionGracePeriodSeconds", "0")
}

// Over HTTP/1.1 a watch sends each event itself. Over HTTP/2 a courier does that for a crowd, where it can.
func TestACrowdGetsTheSameEventsOverEitherProtocol(t *testing.T) {
	s := start(t)
	// Neighbours in the crowd sometimes want the same bytes for a change, and sometimes another type of event or another shape.
	const sorts = 4
	watch := func(sort int) func() servertest.Reply {
		accept := []string{"application/json", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}[sort/2]
		return open(t, s, secrets+[]string{"?watch=1", "?watch=1&labelSelector=in=yes"}[sort%2], "Accept: "+accept)
	}
	var crowds [sorts][]func() servertest.Reply
	for _, sort := range slices.Repeat([]int{0, 0, 1, 1, 3, 3, 2, 2}, 4) {
		crowds[sort] = append(crowds[sort], watch(sort))
	}
	s.Client = http1(s)
	var models [sorts]func() servertest.Reply
	for sort := range models {
		models[sort] = watch(sort)
	}
	s.Must(201, "POST", secrets, named("s"))
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 60 {
		in, size := []string{"yes", "yes", "no"}[random.IntN(3)], 1<<random.IntN(15)
		s.Must(200, "PATCH", secrets+"/s", fmt.Sprintf(`{"metadata":{"labels":{"in":%q}},"stringData":{"a":"%*d"}}`, in, size, i), mergePatch)
	}
	s.Must(201, "POST", secrets, `{"metadata":{"name":"last","labels":{"in":"yes"}}}`)
	for sort, crowd := range crowds {
		for want := (servertest.Reply{}); !strings.Contains(string(want.Body), `"name":"last"`); {
			want = models[sort]()
			for _, next := range crowd {
				if got := next(); len(got.Body) == 0 || string(got.Body) != string(want.Body) {
					t.Fatalf("got %.300s, want %.300s", got.Body, want.Body)
				}
			}
		}
	}
}

func TestARevokedRightEndsEachWatchOfACrowdBeforeTheNextEvent(t *testing.T) {
	w := newSecretWatch(t, keelson.Config{})
	w.bind("a", "ann")
	crowd := make([]func() servertest.Reply, 32)
	for i := range crowd {
		crowd[i] = open(t, w.guest, watchSecret, asAnn)
		expect(t, crowd[i](), "type", "ADDED")
	}
	revision := w.change()
	for _, next := range crowd {
		expect(t, next(), "object.metadata.resourceVersion", revision)
	}
	w.admin.Must(200, "DELETE", rbacDefault+"rolebindings/a", "")
	w.change()
	for _, w.next = range crowd {
		w.ends("403")
	}
}

func TestEachOfACrowdOfWatchersGetsEveryEventInOrder(t *testing.T) {
	s := start(t)
	crowd := make([]func() servertest.Reply, 64)
	for i := range crowd {
		crowd[i] = open(t, s, secrets+"?watch=1")
	}
	for i := range 20 {
		s.Must(201, "POST", secrets, named(fmt.Sprint("s", i)))
	}
	for _, next := range crowd {
		for i := range 20 {
			expect(t, next(), "object.metadata.name", fmt.Sprint("s", i))
		}
	}
}
