package nodes

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/coder/websocket"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/portforward"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/keelson-io/keelson/internal/tunnel"
)

// Every node speaks SPDY, while what kubelets make of a WebSocket depends on their runtime. So a WebSocket ends here.
// Each of its messages begins with the number of a channel, and each channel is one stream of SPDY.

const (
	// endOfChannel, in version 5, is followed by the channel on which the client will send no more.
	endOfChannel    = 255
	maxMessageBytes = 16 << 20
	maxOutcomeBytes = 64 << 10
)

func isWebSocket(r *http.Request) bool {
	return strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
}

// choose returns the first of a client's subprotocols that is served. One that names none, but for its token, gets "".
func choose(r *http.Request, served ...string) (string, error) {
	named := false
	for protocol := range strings.SplitSeq(strings.Join(r.Header["Sec-Websocket-Protocol"], ","), ",") {
		if protocol = strings.TrimSpace(protocol); slices.Contains(served, protocol) {
			return protocol, nil
		}
		named = named || protocol != "" && !strings.HasPrefix(protocol, "base64url.bearer.")
	}
	if named {
		return "", badRequest("none of the WebSocket's subprotocols is served; offer one of %s", strings.Join(served, ", "))
	}
	return "", nil
}

func channelProtocols() []string {
	return []string{"v5.channel.k8s.io", "v4.channel.k8s.io", "v4.base64.channel.k8s.io", "channel.k8s.io", "base64.channel.k8s.io"}
}

// socket is a client's WebSocket.
type socket struct {
	*websocket.Conn
	// ctx ends when either side has gone.
	ctx  context.Context
	end  context.CancelFunc
	text bool
}

// accept returns nil if it has refused the request.
func accept(w http.ResponseWriter, r *http.Request, protocol string) *socket {
	// Package httpapi has looked at the origin.
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{protocol}, InsecureSkipVerify: true})
	if err != nil {
		return nil
	}
	conn.SetReadLimit(maxMessageBytes)
	s := &socket{Conn: conn, text: strings.Contains(protocol, "base64")}
	s.ctx, s.end = context.WithCancel(r.Context())
	context.AfterFunc(s.ctx, func() { _ = conn.CloseNow() })
	return s
}

func (s *socket) finish() {
	_ = s.Close(websocket.StatusNormalClosure, "")
	s.end()
}

// channel writes messages that begin with a number, or with nothing if that is negative.
type channel struct {
	*socket
	number int
}

func (c channel) Write(data []byte) (int, error) {
	var message []byte
	if c.text {
		if c.number >= 0 {
			message = append(message, '0'+byte(c.number))
		}
		return len(data), c.Conn.Write(c.ctx, websocket.MessageText, base64.StdEncoding.AppendEncode(message, data))
	}
	if c.number >= 0 {
		message = append(message, byte(c.number))
	}
	return len(data), c.Conn.Write(c.ctx, websocket.MessageBinary, append(message, data...))
}

// parseMessage returns a negative channel for a message that has none.
func parseMessage(message []byte, text bool) (channel int, data []byte, err error) {
	switch {
	case len(message) == 0:
		return -1, nil, nil
	case text:
		data, err = base64.StdEncoding.AppendDecode(nil, message[1:])
		return int(message[0]) - '0', data, err
	}
	return int(message[0]), message[1:], nil
}

// receive hands the client's messages to the streams of their channels, until the client has gone.
func (s *socket) receive(streams map[int]httpstream.Stream) {
	defer s.end()
	for {
		_, message, err := s.Read(s.ctx)
		if err != nil {
			return
		}
		number, data, err := parseMessage(message, s.text)
		switch {
		case err != nil:
			return
		case number == endOfChannel && len(data) == 1 && streams[int(data[0])] != nil:
			_ = streams[int(data[0])].Close()
		case streams[number] != nil && len(data) > 0:
			_, _ = streams[number].Write(data) // Input may outlast its reader.
		}
	}
}

// upgrade returns a connection on which a node expects SPDY.
func (f *Fleet) upgrade(ctx context.Context, e errand, protocol string) (net.Conn, error) {
	conn, err := f.dialNode(ctx, e.nodeID, false)
	if err == nil {
		conn, err = tunnel.Upgrade(ctx, conn, e.target(), spdy.HeaderSpdy31, http.Header{httpstream.HeaderProtocolVersion: {protocol}})
	}
	return conn, e.failed(err)
}

// openStreams opens a session with one stream for each header, by the number of its channel. It ends with ctx.
func (f *Fleet) openStreams(ctx context.Context, e errand, protocol string, headers []http.Header) (map[int]httpstream.Stream, error) {
	conn, err := f.upgrade(ctx, e, protocol)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	session, err := spdy.NewClientConnection(conn)
	if err != nil {
		return nil, e.failed(err)
	}
	// This frees the library's goroutines, which wait for each stream's reader.
	context.AfterFunc(ctx, func() { _ = session.Close() })
	streams := map[int]httpstream.Stream{}
	for number, header := range headers {
		if header == nil {
			continue
		}
		if streams[number], err = session.CreateStream(header); err != nil {
			return nil, e.failed(err)
		}
	}
	return streams, nil
}

func (f *Fleet) translateCommand(w http.ResponseWriter, r *http.Request, e errand, o *corev1.PodExecOptions) error {
	protocol, err := choose(r, channelProtocols()...)
	if err != nil {
		return err
	}
	wanted := func(name string, is bool) http.Header {
		if !is {
			return nil
		}
		return http.Header{http.CanonicalHeaderKey(corev1.StreamType): {name}}
	}
	ctx, end := context.WithCancel(r.Context())
	defer end()
	streams, err := f.openStreams(ctx, e, remotecommand.StreamProtocolV4Name, []http.Header{
		remotecommand.StreamStdIn:  wanted(corev1.StreamTypeStdin, o.Stdin),
		remotecommand.StreamStdOut: wanted(corev1.StreamTypeStdout, o.Stdout),
		remotecommand.StreamStdErr: wanted(corev1.StreamTypeStderr, o.Stderr),
		remotecommand.StreamErr:    wanted(corev1.StreamTypeError, true),
		remotecommand.StreamResize: wanted(corev1.StreamTypeResize, o.TTY),
	})
	if err != nil {
		return err
	}
	s := accept(w, r, protocol)
	if s == nil {
		return nil
	}
	defer s.finish()
	context.AfterFunc(s.ctx, end)
	go s.receive(map[int]httpstream.Stream{
		remotecommand.StreamStdIn: streams[remotecommand.StreamStdIn], remotecommand.StreamResize: streams[remotecommand.StreamResize],
	})

	// An empty message on the first output tells a client that the session stands.
	first := remotecommand.StreamStdOut
	for streams[first] == nil {
		first++
	}
	_, _ = channel{s, first}.Write(nil)
	var copying sync.WaitGroup
	for _, number := range []int{remotecommand.StreamStdOut, remotecommand.StreamStdErr} {
		if stream := streams[number]; stream != nil {
			copying.Go(func() { _, _ = io.Copy(channel{s, number}, stream) })
		}
	}
	told, _ := io.ReadAll(io.LimitReader(streams[remotecommand.StreamErr], maxOutcomeBytes))
	copying.Wait()
	if outcome := wordOutcome(told, strings.HasPrefix(protocol, "v")); len(outcome) > 0 {
		_, _ = channel{s, remotecommand.StreamErr}.Write(outcome)
	}
	return nil
}

// wordOutcome returns how a command has ended: as a Status, or for the first version as text that is empty on success.
func wordOutcome(told []byte, structured bool) []byte {
	var status metav1.Status
	if json.Unmarshal(told, &status) != nil {
		// Silence would read as success.
		status = metav1.Status{Status: metav1.StatusFailure, Message: "the connection to the node was lost before the command had ended"}
	}
	if !structured {
		return []byte(status.Message)
	}
	worded, _ := json.Marshal(status) // It has just been decoded.
	return worded
}

func (f *Fleet) translatePortForward(w http.ResponseWriter, r *http.Request, e errand, ports []int32) error {
	protocol, err := choose(r, append(channelProtocols(), portforward.WebsocketsSPDYTunnelingPortForwardV1)...)
	switch {
	case err != nil:
		return err
	case protocol == portforward.WebsocketsSPDYTunnelingPortForwardV1:
		return f.unwrapPortForward(w, r, e)
	case len(ports) == 0:
		return badRequest("the query parameter ports is required with this subprotocol")
	}
	// Each port is one connection, with a channel for its data and the next for its error.
	var headers []http.Header
	for i, port := range ports {
		for _, name := range []string{corev1.StreamTypeData, corev1.StreamTypeError} {
			header := http.Header{}
			header.Set(corev1.StreamType, name)
			header.Set(corev1.PortHeader, strconv.Itoa(int(port)))
			header.Set(corev1.PortForwardRequestIDHeader, strconv.Itoa(i))
			headers = append(headers, header)
		}
	}
	ctx, end := context.WithCancel(r.Context())
	defer end()
	streams, err := f.openStreams(ctx, e, portforward.PortForwardV1Name, headers)
	if err != nil {
		return err
	}
	s := accept(w, r, protocol)
	if s == nil {
		return nil
	}
	defer s.finish()
	context.AfterFunc(s.ctx, end)
	inputs := map[int]httpstream.Stream{}
	for number := range headers {
		_, _ = channel{s, number}.Write(binary.LittleEndian.AppendUint16(nil, uint16(ports[number/2])))
		if number%2 == 0 {
			inputs[number] = streams[number]
		}
	}
	go s.receive(inputs)
	var copying sync.WaitGroup
	for number, stream := range streams {
		copying.Go(func() { _, _ = io.Copy(channel{s, number}, stream) })
	}
	copying.Wait()
	return nil
}

// unwrapPortForward serves kubectl, which speaks SPDY inside its WebSocket.
func (f *Fleet) unwrapPortForward(w http.ResponseWriter, r *http.Request, e errand) error {
	conn, err := f.upgrade(r.Context(), e, portforward.PortForwardV1Name)
	if err != nil {
		return err
	}
	defer conn.Close()
	if s := accept(w, r, portforward.WebsocketsSPDYTunnelingPortForwardV1); s != nil {
		defer s.end()
		tunnel.Join(s.ctx, conn, websocket.NetConn(s.ctx, s.Conn, websocket.MessageBinary))
	}
	return nil
}

// logToSocket serves dashboards, whose messages have no channel.
func (f *Fleet) logToSocket(w http.ResponseWriter, r *http.Request, e errand) error {
	protocol, err := choose(r, "binary.k8s.io", "base64.binary.k8s.io")
	if err != nil {
		return err
	}
	ctx, end := context.WithCancel(r.Context())
	defer end()
	answer, err := f.get(ctx, e, http.Header{})
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	s := accept(w, r, protocol)
	if s == nil {
		return nil
	}
	defer s.end()
	context.AfterFunc(s.ctx, end)
	go s.receive(nil)
	if _, err := io.Copy(channel{s, -1}, answer.Body); err == nil {
		s.finish()
	}
	return nil
}
