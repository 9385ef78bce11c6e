package tunnel

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Bytes is the protocol of an upgrade after which a connection leads on to some other, byte for byte: from an agent to
// a Pod, or from a replica into a tunnel.
const Bytes = "keelson-bytes"

const (
	upgradeTimeout = time.Minute
	maxHeadBytes   = 64 << 10
	maxRefusal     = 4 << 10
)

// Upgrade asks the HTTP server at the end of a connection to change to a protocol, and returns the connection once
// it has. With an error it has closed the connection.
func Upgrade(ctx context.Context, conn net.Conn, target, protocol string, header http.Header) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, upgradeTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://node"+target, nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", protocol)
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	limited := &io.LimitedReader{R: conn, N: maxHeadBytes}
	reader := bufio.NewReader(limited)
	response, err := http.ReadResponse(reader, request) //nolint:bodyclose // The connection is closed instead.
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode != http.StatusSwitchingProtocols:
		return nil, Refusal(response)
	case !keep():
		return nil, ctx.Err()
	}
	limited.N = math.MaxInt64
	return buffered{conn, reader}, nil
}

// Refusal reads an answer that is no success, from an agent, a kubelet or a replica, as a status for the user.
func Refusal(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusal)) // The code is the news.
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Kind != "Status" {
		status = metav1.Status{Message: strings.TrimSpace(strings.ToValidUTF8(string(body), ""))}
	}
	switch code := response.StatusCode; {
	case code == http.StatusBadRequest:
		return apierrors.NewBadRequest(status.Message)
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		// The user's own credentials are not at fault.
		return apierrors.NewServiceUnavailable(fmt.Sprintf("the node has refused the server's certificate (%d %s); a kubelet needs the "+
			"cluster's authority as its client CA, and the authorization mode Webhook", code, status.Message))
	case code < http.StatusBadRequest || code > 599:
		return apierrors.NewServiceUnavailable(fmt.Sprintf("the node has answered with the unexpected code %d", code))
	case code == http.StatusNotFound:
		status.Reason = metav1.StatusReasonNotFound
	}
	status.Status, status.Code = metav1.StatusFailure, int32(response.StatusCode)
	return &apierrors.StatusError{ErrStatus: status}
}

// Grant answers a request for an upgrade to Bytes by joining it to a connection, and closes both in the end.
func Grant(ctx context.Context, w http.ResponseWriter, to net.Conn) error {
	from, ahead, err := http.NewResponseController(w).Hijack()
	if err == nil {
		_, _ = io.WriteString(from, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+Bytes+"\r\n\r\n")
		Join(ctx, buffered{from, ahead.Reader}, to)
	}
	_ = to.Close()
	return err
}

// Join copies both ways until either connection, or ctx, ends. It closes both.
func Join(ctx context.Context, a, b io.ReadWriteCloser) {
	ctx, end := context.WithCancel(ctx)
	defer end()
	go func() {
		defer end()
		_, _ = io.Copy(a, b)
	}()
	go func() {
		defer end()
		_, _ = io.Copy(b, a)
	}()
	<-ctx.Done()
	_, _ = a.Close(), b.Close()
}

// buffered is a connection of which some has been read ahead.
type buffered struct {
	net.Conn
	reader *bufio.Reader
}

func (b buffered) Read(into []byte) (int, error) { return b.reader.Read(into) }
