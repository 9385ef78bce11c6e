package h2

import (
	"errors"
	"io"
	"time"

	"golang.org/x/net/http2"
)

// The errors that end a connection.
const (
	errProtocol    = http2.ConnectionError(http2.ErrCodeProtocol)
	errFlowControl = http2.ConnectionError(http2.ErrCodeFlowControl)
	errCompression = http2.ConnectionError(http2.ErrCodeCompression)
	errExcess      = http2.ConnectionError(http2.ErrCodeEnhanceYourCalm)
)

// read acts on the client's frames until an error, or until the server has said its last. It runs without the mutex.
func (c *conn) read() error {
	if !adequate(&c.state) {
		return http2.ConnectionError(http2.ErrCodeInadequateSecurity)
	}
	preface := make([]byte, len(http2.ClientPreface))
	if _, err := io.ReadFull(c.secure, preface); err != nil {
		return err
	}
	if string(preface) != http2.ClientPreface {
		return errProtocol
	}
	for first := true; ; first = false {
		frame, err := c.readFrame()
		if err != nil {
			return err
		}
		if settings, ok := frame.(*http2.SettingsFrame); first && (!ok || settings.IsAck()) {
			return errProtocol
		}
		if shut, err := c.receive(frame); shut || err != nil {
			return err
		}
	}
}

// readFrame runs without the mutex. A HEADERS frame is returned with its whole block decoded, in c.block.
func (c *conn) readFrame() (http2.Frame, error) {
	header, err := c.framer.ReadFrameHeader()
	if errors.Is(err, http2.ErrFrameTooLarge) {
		return nil, http2.ConnectionError(http2.ErrCodeFrameSize)
	} else if err != nil {
		return nil, err
	}
	frame, err := c.framer.ReadFrameForHeader(header)
	if fault, ok := errors.AsType[http2.StreamError](err); ok {
		if header.Type == http2.FrameWindowUpdate {
			return &http2.WindowUpdateFrame{FrameHeader: header}, nil // Its increment is 0.
		}
		// A header block that is skipped would leave the two ends with different tables.
		return nil, http2.ConnectionError(fault.Code)
	}
	if headers, ok := frame.(*http2.HeadersFrame); ok && err == nil {
		err = c.readBlock(headers)
	}
	return frame, err
}

func (c *conn) receive(frame http2.Frame) (shut bool, err error) {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shut {
		return true, nil
	}
	c.heard, c.headersBy, c.frameBy = now, time.Time{}, time.Time{}
	switch f := frame.(type) {
	case *http2.HeadersFrame:
		err = c.onHeaders(f)
		c.block.clear()
	case *http2.DataFrame:
		err = c.onData(f)
	case *http2.WindowUpdateFrame:
		err = c.onWindowUpdate(f)
	case *http2.RSTStreamFrame:
		err = c.onReset(f)
	case *http2.SettingsFrame:
		err = c.onSettings(f)
	case *http2.PingFrame:
		if c.futile++; !f.IsAck() {
			c.queue(http2.FramePing, http2.FlagPingAck, 0, f.Data[:])
		}
	case *http2.GoAwayFrame:
		// Closing is left to the client. Node throws away what its program has not read yet, if the server closes first.
		c.futile++
	case *http2.PriorityFrame:
		if c.futile++; f.StreamDep == f.StreamID {
			err = errProtocol
		}
	case *http2.PushPromiseFrame:
		err = errProtocol
	default:
		c.futile++
	}
	if err == nil && (c.tooFutile() || c.unsent > maxUnsentBytes) {
		err = errExcess
	}
	return false, err
}

// unopened reports whether a stream is one that the client has not used yet, or never may.
func (c *conn) unopened(id uint32) bool { return id > c.lastSeen || id%2 == 0 }

func (c *conn) onHeaders(f *http2.HeadersFrame) error {
	id := f.StreamID
	if id%2 == 0 || f.HasPriority() && f.Priority.StreamDep == id {
		return errProtocol
	}
	if s := c.streams[id]; s != nil {
		s.onTrailers(&c.block, f.StreamEnded())
		return nil
	}
	if id <= c.lastSeen {
		if c.block.opensRequest() {
			return errProtocol
		}
		c.futile++
		c.onClosedStream(id, f.StreamEnded())
		return nil
	}
	c.lastSeen = id
	switch {
	case c.leaving:
		// GOAWAY has told the client to send it elsewhere.
		c.futile++
	case len(c.streams) >= c.server.MaxStreams || c.handlers >= 2*c.server.MaxStreams:
		c.futile++
		c.queueReset(id, http2.ErrCodeRefusedStream, !f.StreamEnded())
	case !c.open(id, f.StreamEnded()):
		c.futile++
		c.queueReset(id, http2.ErrCodeProtocol, !f.StreamEnded())
	}
	return nil
}

func (c *conn) onData(f *http2.DataFrame) error {
	if c.unopened(f.StreamID) {
		return errProtocol
	}
	size := int(f.Length)
	if !c.inflow.take(size) {
		return errFlowControl
	}
	s, kept := c.streams[f.StreamID], 0
	if len(f.Data()) == 0 && (s == nil || !f.StreamEnded()) {
		c.futile++
	}
	if s != nil {
		kept = s.onData(f.Data(), size, f.StreamEnded())
	} else {
		c.onClosedStream(f.StreamID, f.StreamEnded())
	}
	c.release(size - kept)
	return nil
}

func (c *conn) onWindowUpdate(f *http2.WindowUpdateFrame) error {
	more := int64(f.Increment)
	switch s := c.streams[f.StreamID]; {
	case f.StreamID == 0:
		if c.window += more; c.window > maxWindow {
			return errFlowControl
		}
	case c.unopened(f.StreamID):
		return errProtocol
	case s == nil:
	case more == 0:
		s.refuse(http2.ErrCodeProtocol)
	case s.window()+more > maxWindow:
		s.refuse(http2.ErrCodeFlowControl)
	default:
		s.granted += more
	}
	c.callNext()
	return nil
}

func (c *conn) onReset(f *http2.RSTStreamFrame) error {
	if c.unopened(f.StreamID) {
		return errProtocol
	}
	s := c.streams[f.StreamID]
	if s == nil || !s.answered {
		c.futile++
	}
	if s != nil {
		s.close(http2.StreamError{StreamID: s.id, Code: f.ErrCode})
	} else {
		c.excuse(f.StreamID, true)
	}
	return nil
}

// onSettings has only the window to heed: this server sends no frame above the least limit, and keeps no header table.
func (c *conn) onSettings(f *http2.SettingsFrame) error {
	if c.futile++; f.IsAck() {
		return nil
	}
	if f.NumSettings() > maxSettings {
		return errExcess
	}
	for i := range f.NumSettings() {
		setting := f.Setting(i)
		if err := setting.Valid(); err != nil {
			return err
		}
		if setting.ID == http2.SettingInitialWindowSize {
			c.firstWindow = int64(setting.Val)
		}
	}
	for _, s := range c.streams {
		if s.window() > maxWindow {
			return errFlowControl
		}
	}
	c.queue(http2.FrameSettings, http2.FlagSettingsAck, 0, nil)
	c.callNext()
	return nil
}
