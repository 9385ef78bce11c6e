package h2

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

var text = []byte(strings.Repeat("<html>Some text whose period is no power of two.", 10_000))

func someText(random *rand.Rand) []byte {
	size := pick(random, 0, 1, 600, heldBytes, recordBytes-frameHeaderBytes, recordBytes, turnBytes, 300_000)
	if random.IntN(2) == 0 {
		size = random.IntN(size + 1)
	}
	return text[pick(random, 0, 0, 7):][:size]
}

func someHeaders(random *rand.Rand, header http.Header, names ...string) {
	for range random.IntN(5) {
		header.Add(pick(random, names...), pick(random, "", "a", "b=c", "ü, \"x\"", strings.Repeat("y", pick(random, 126, 127, 255, 20_000))))
	}
}

// playHandler tells what it has received, and gives the answer that the request's seed decides.
func playHandler(w http.ResponseWriter, r *http.Request) {
	random := rand.New(rand.NewPCG(must(strconv.ParseUint(r.Header.Get("Seed"), 10, 64)), 1))
	announced := fmt.Sprint(r.Trailer)
	body, err := io.ReadAll(r.Body)
	header := w.Header()
	header.Set("Received", fmt.Sprintf("%s %s %s %q %q %d %q %s %q %x %v %s", r.Proto, r.Method, r.Host, r.URL, r.RequestURI,
		r.ContentLength, r.Header, announced, r.Trailer, crc32.ChecksumIEEE(body), err, r.RemoteAddr))
	if random.IntN(8) == 0 {
		w.WriteHeader(http.StatusEarlyHints)
	}
	someHeaders(random, header, "One", "Two", "Set-Cookie", "Content-Type", "Content-Encoding", "Date", "Not A Name")
	parts, size := make([][]byte, random.IntN(4)), 0
	for i := range parts {
		parts[i] = someText(random)
		size += len(parts[i])
	}
	switch random.IntN(10) {
	case 0:
		header.Set("Content-Length", strconv.Itoa(size))
	case 1:
		header[pick(random, "Content-Length", "Content-Type", "Date")] = nil
	case 2:
		header.Set("Broken", "a\nb")
	case 3, 4:
		header.Set("Trailer", "Sum, other")
		defer header.Set("Sum", "1")
	case 5:
		defer header.Set(http.TrailerPrefix+"Late", "2")
	}
	if random.IntN(2) == 0 {
		w.WriteHeader(pick(random, 200, 201, 204, 304, 404, 500, 999))
		header.Set("Too-Late", "x")
	}
	for _, part := range parts {
		if ours, ok := w.(*response); ok && len(part)%2 == 0 {
			_, _ = ours.WritePieces(nil, part[:len(part)/99], nil, part[len(part)/99:len(part)/2], part[len(part)/2:], nil)
		} else {
			_, _ = w.Write(part)
		}
		if random.IntN(3) == 0 {
			w.(http.Flusher).Flush()
		}
	}
}

// outcome is what a client can tell of an exchange.
type outcome struct {
	Interim         []int
	Status          int
	Header, Trailer http.Header
	Length          int64
	Body, Err       string
}

func playClient(client *http.Client, seed uint64) (o outcome) {
	random := rand.New(rand.NewPCG(seed, 0))
	method := pick(random, "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
	r := must(http.NewRequest(method, "https://site"+pick(random, "", "/a/b", "/a%2Fb?c=d&e", "//x/../y?", ":8/ü"), nil))
	r.Host, r.URL.Host = r.URL.Host, "site"
	r.Header.Set("Seed", strconv.FormatUint(seed, 10))
	someHeaders(random, r.Header, "One", "Two", "Cookie", "Accept", "Authorization", "x_y")
	if body := someText(random); method[0] == 'P' && len(body) > 0 {
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), pick(random, -1, int64(len(body)))
		switch random.IntN(4) {
		case 0:
			r.Trailer = http.Header{"Sum": {"1", "2"}, "Unsent": nil}
		case 1:
			r.Header.Set("Expect", "100-continue")
		}
	}
	trace := &httptrace.ClientTrace{Got1xxResponse: func(code int, _ textproto.MIMEHeader) error {
		o.Interim = append(o.Interim, code)
		return nil
	}}
	response, err := client.Do(r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
	if err != nil {
		return outcome{Err: err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if _, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		response.Header.Set("Date", "now")
	}
	o.Status, o.Header, o.Trailer, o.Length = response.StatusCode, response.Header, response.Trailer, response.ContentLength
	o.Body, o.Err = fmt.Sprintf("%d bytes, %x", len(body), crc32.ChecksumIEEE(body)), fmt.Sprint(err)
	return o
}

func TestRandomExchangesGoAsWithTheServerOfNetHTTP(t *testing.T) {
	const callers, exchanges = 16, 20
	ours, theirs := newSite(t, playHandler), newSite(t, playHandler)
	ours.MaxHeaderBytes, theirs.MaxHeaderBytes = 0, 0
	ours.start()
	theirs.startOn(siteListener{theirs})
	for round, config := range []http.HTTP2Config{{}, {MaxReceiveBufferPerStream: 10_000, MaxReceiveBufferPerConnection: 1 << 16}} {
		ourClient, theirClient := ours.client(config), theirs.client(config)
		var group sync.WaitGroup
		for caller := range callers {
			group.Go(func() {
				for i := range exchanges {
					seed := uint64((round*callers+caller)*exchanges + i)
					got, want := playClient(ourClient, seed), playClient(theirClient, seed)
					if diff := cmp.Diff(want, got); diff != "" || got.Status == 0 {
						t.Errorf("seed %d: %s (-net/http +ours)\n%.2000s", seed, got.Err, diff)
					}
				}
			})
		}
		group.Wait()
	}
}
