package h2

import (
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// block is the decoded headers or trailers of one request.
type block struct {
	fields []hpack.HeaderField
	// room is how many more bytes the block may have. Once it is negative, fields are left out.
	room int
}

func (b *block) add(field hpack.HeaderField) {
	if b.tooLarge() {
		return
	}
	if b.room -= int(field.Size()); !b.tooLarge() {
		b.fields = append(b.fields, field)
	}
}

func (b *block) tooLarge() bool { return b.room < 0 }

func (b *block) opensRequest() bool { return len(b.fields) > 0 && b.fields[0].IsPseudo() }

func (b *block) clear() {
	const usualFields = 32
	if clear(b.fields); cap(b.fields) > usualFields {
		b.fields = nil
	}
	b.fields = b.fields[:0]
}

// readBlock runs without the mutex. The framer could join the frames too, but would take empty ones without end. So
// could the decoder, but it would keep the room for them as long as the connection lasts.
func (c *conn) readBlock(first *http2.HeadersFrame) error {
	encoded, ended := first.HeaderBlockFragment(), first.HeadersEnded()
	if !ended {
		encoded = slices.Clone(encoded)
		c.locked(func() { c.set(&c.headersBy, after(time.Now(), c.server.http.ReadHeaderTimeout)) })
	}
	for frames := 1; !ended; frames++ {
		if frames == maxHeaderFrames {
			return errExcess
		}
		frame, err := c.readFrame()
		if err != nil {
			return err
		}
		next := frame.(*http2.ContinuationFrame) // The framer lets no other come between.
		encoded, ended = append(encoded, next.HeaderBlockFragment()...), next.HeadersEnded()
	}
	c.block.room = c.server.maxHeaderBytes()
	if _, err := c.decoder.Write(encoded); err != nil || c.decoder.Close() != nil {
		return errCompression
	}
	if !first.HeadersEnded() {
		// The decoder also holds on to its last input. This one is a field of the static table, and changes nothing.
		c.decoder.SetEmitEnabled(false)
		defer c.decoder.SetEmitEnabled(true)
		_, _ = c.decoder.Write([]byte{0x82})
		return c.decoder.Close()
	}
	return nil
}

// parse fills in a request, and reports whether it is well-formed (RFC 9113, section 8).
func (b *block) parse(r *http.Request, hasBody bool) bool {
	var method, scheme, authority, path *string
	fields := b.fields
	for ; len(fields) > 0 && fields[0].IsPseudo(); fields = fields[1:] {
		var slot **string
		switch fields[0].Name {
		case ":method":
			slot = &method
		case ":scheme":
			slot = &scheme
		case ":authority":
			slot = &authority
		case ":path":
			slot = &path
		}
		if slot == nil || *slot != nil {
			return false
		}
		*slot = &fields[0].Value
	}
	// A method is a token, as a name is.
	if r.Header = headerOf(fields); r.Header == nil || method == nil || !httpguts.ValidHeaderFieldName(*method) {
		return false
	}
	r.Method = *method
	if cookies := r.Header["Cookie"]; len(cookies) > 1 {
		r.Header["Cookie"] = []string{strings.Join(cookies, "; ")}
	}
	return parseHost(r, authority) && parseTarget(r, scheme, path) && parseLength(r, hasBody) && parseTrailerNames(r)
}

// headerOf returns nil if a field is not allowed.
func headerOf(fields []hpack.HeaderField) http.Header {
	header, values := make(http.Header, len(fields)), make([]string, len(fields))
	for i, field := range fields {
		name := canonical(field.Name)
		if name == "" || isHopByHop(name) || name == "Te" && field.Value != "" && !strings.EqualFold(field.Value, "trailers") ||
			!httpguts.ValidHeaderFieldValue(field.Value) {
			return nil
		}
		if earlier := header[name]; earlier != nil {
			header[name] = append(earlier, field.Value)
		} else {
			values[i] = field.Value
			header[name] = values[i : i+1 : i+1]
		}
	}
	return header
}

// canonical returns a name as http.Header has it, or "" if it is none that HTTP/2 allows.
func canonical(name string) string {
	switch name {
	case "accept":
		return "Accept"
	case "accept-encoding":
		return "Accept-Encoding"
	case "authorization":
		return "Authorization"
	case "content-length":
		return "Content-Length"
	case "content-type":
		return "Content-Type"
	case "user-agent":
		return "User-Agent"
	}
	if !httpguts.ValidHeaderFieldName(name) || strings.ToLower(name) != name {
		return ""
	}
	return http.CanonicalHeaderKey(name)
}

// isHopByHop is true for the headers with which HTTP/1.1 manages its connection.
func isHopByHop(name string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Transfer-Encoding", "Upgrade":
		return true
	}
	return false
}

func parseHost(r *http.Request, authority *string) bool {
	if authority != nil {
		r.Host = *authority
	}
	if hosts := r.Header["Host"]; hosts != nil {
		if len(hosts) > 1 || r.Host != "" && !strings.EqualFold(hosts[0], r.Host) {
			return false
		}
		r.Host = hosts[0]
		delete(r.Header, "Host")
	}
	return httpguts.ValidHostHeader(r.Host)
}

func parseTarget(r *http.Request, scheme, path *string) bool {
	if r.Method == http.MethodConnect {
		r.URL, r.RequestURI = &url.URL{Host: r.Host}, r.Host
		return scheme == nil && path == nil && r.Host != ""
	}
	if scheme == nil || *scheme != "https" && *scheme != "http" || path == nil || !strings.HasPrefix(*path, "/") && *path != "*" {
		return false
	}
	var err error
	r.RequestURI = *path
	r.URL, err = url.ParseRequestURI(*path)
	return err == nil
}

func parseLength(r *http.Request, hasBody bool) bool {
	stated := r.Header["Content-Length"]
	if stated == nil {
		if hasBody {
			r.ContentLength = -1
		}
		return true
	}
	r.ContentLength = lengthOf(stated[0])
	contradicts := func(other string) bool { return other != stated[0] }
	return (r.ContentLength == 0 || r.ContentLength > 0 && hasBody) && !slices.ContainsFunc(stated, contradicts)
}

// lengthOf returns the value of a Content-Length, or -1 if it is not one.
func lengthOf(text string) int64 {
	length, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return -1
	}
	return int64(length)
}

func parseTrailerNames(r *http.Request) bool {
	names := trailerNames(r.Header)
	if delete(r.Header, "Trailer"); len(names) > 0 {
		r.Trailer = make(http.Header, len(names))
	}
	for _, name := range names {
		r.Trailer[name] = nil
	}
	return len(names) <= maxTrailerNames
}

// trailerNames returns the trailers that a header announces and that may be trailers. It stops at one too many.
func trailerNames(header http.Header) (names []string) {
	for _, list := range header["Trailer"] {
		for name := range strings.SplitSeq(list, ",") {
			if name = http.CanonicalHeaderKey(textproto.TrimString(name)); name != "" && httpguts.ValidTrailerHeader(name) {
				names = append(names, name)
			}
			if len(names) > maxTrailerNames {
				return names
			}
		}
	}
	return names
}
