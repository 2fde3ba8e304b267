package nodeport

import (
	"crypto/tls"
	"io"
	"math"
	"sync"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The first three are HTTP/2's own, which hold until settings change them.
const (
	defaultWindow     = 65535
	largestFrame      = 16 << 10
	defaultHeaderRoom = 4096
	largestHeaders    = 16 << 10

	// pingAfter and closeAfter count the looks at which a connection has been silent, or has had no stream.
	pingAfter, closeAfter = 2, 3
)

var (
	errConnectionLost = status.Error(codes.Canceled, "the connection was lost")
	errReset          = status.Error(codes.Canceled, "the peer ended the stream")

	errProtocol    = http2.ConnectionError(http2.ErrCodeProtocol)
	errFlowControl = http2.ConnectionError(http2.ErrCodeFlowControl)
)

// conn is one connection. Its goroutine only reads frames, so that its stack stays small and pings are always answered.
type conn struct {
	server *Server
	tls    *tls.Conn
	writer writer
	work   queue

	// These belong to its goroutine.
	framer     *http2.Framer
	lastStream uint32
	// owed is how much has arrived since the connection's window was last opened.
	owed int

	// mu guards what follows, and the state of its streams.
	mu sync.Mutex
	// widened is signalled when a window for sending has grown, or a stream has ended.
	widened sync.Cond
	// stream is nil between streams.
	stream *Stream
	// window is how much may be sent on the connection, and firstWindow how much on a new stream.
	window, firstWindow int64
	silent, unused      int
}

func newConn(s *Server, secured *tls.Conn) *conn {
	c := &conn{server: s, tls: secured, window: defaultWindow, firstWindow: defaultWindow}
	c.writer.conn = secured
	c.work.running = &s.running
	c.widened.L = &c.mu
	c.framer = http2.NewFramer(nil, secured)
	c.framer.SetMaxReadFrameSize(largestFrame)
	c.framer.MaxHeaderListSize = largestHeaders
	c.framer.ReadMetaHeaders = hpack.NewDecoder(defaultHeaderRoom, nil)
	return c
}

// close skips TLS's farewell, which would wait for a peer that does not read.
func (c *conn) close() { _ = c.tls.NetConn().Close() }

func (c *conn) serve() {
	defer c.server.forget(c)
	// Any fault of the peer's ends the connection, since it has only one stream to lose.
	for err := c.greet(); err == nil; {
		err = c.readFrame()
	}
	c.close()
	if s := c.current(); s != nil {
		s.finish(errConnectionLost)
	}
}

func (c *conn) greet() error {
	window := uint32(c.server.Window)
	c.writer.write(func(f *frames) {
		_ = f.WriteSettings(
			http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 1},
			http2.Setting{ID: http2.SettingInitialWindowSize, Val: window},
			http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: largestHeaders},
			// One stream has no use for a table of headers, and each connection would keep its own.
			http2.Setting{ID: http2.SettingHeaderTableSize, Val: 0},
		)
		_ = f.WriteWindowUpdate(0, window)
	})
	preface := make([]byte, len(http2.ClientPreface))
	if _, err := io.ReadFull(c.tls, preface); err != nil || string(preface) != http2.ClientPreface {
		return errProtocol
	}
	return nil
}

func (c *conn) current() *Stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stream
}

// heard notes a frame, and returns its stream unless that has ended.
func (c *conn) heard(id uint32) *Stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.silent = 0
	if c.stream != nil && c.stream.id == id {
		return c.stream
	}
	return nil
}

func (c *conn) readFrame() error {
	header, err := c.framer.ReadFrameHeader()
	if err != nil {
		return err
	}
	s := c.heard(header.StreamID)
	if header.Type == http2.FrameData {
		return c.readData(header, s)
	}
	frame, err := c.framer.ReadFrameForHeader(header)
	if err != nil {
		return err
	}
	return c.take(frame, s)
}

func (c *conn) take(frame http2.Frame, s *Stream) error {
	switch frame := frame.(type) {
	case *http2.PingFrame:
		if !frame.IsAck() {
			c.writer.write(func(f *frames) { _ = f.WritePing(true, frame.Data) })
		}
	case *http2.WindowUpdateFrame:
		return c.widen(frame, s)
	case *http2.SettingsFrame:
		return c.applySettings(frame)
	case *http2.MetaHeadersFrame:
		return c.open(frame)
	case *http2.RSTStreamFrame:
		if s != nil {
			s.finish(errReset)
		}
	}
	return nil
}

// readData bypasses the framer, which would keep a buffer of the largest frame for as long as the connection lasts.
func (c *conn) readData(header http2.FrameHeader, s *Stream) (err error) {
	if header.StreamID == 0 || header.Flags.Has(http2.FlagDataPadded) {
		return errProtocol
	}
	length := int(header.Length)
	c.owed += length
	if owed := c.owed; owed >= c.server.Window/4 {
		c.owed = 0
		c.writer.write(func(f *frames) { _ = f.WriteWindowUpdate(0, uint32(owed)) })
	}
	if s == nil {
		_, err = io.CopyN(io.Discard, c.tls, int64(length))
		return err
	}
	return s.read(length, header.Flags.Has(http2.FlagDataEndStream))
}

func (c *conn) widen(frame *http2.WindowUpdateFrame, s *Stream) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	window := &c.window
	if s != nil {
		window = &s.window
	} else if frame.StreamID != 0 {
		return nil
	}
	*window += int64(frame.Increment)
	if *window > math.MaxInt32 {
		return errFlowControl
	}
	c.widened.Broadcast()
	return nil
}

// applySettings has little to do, since frames are sent no larger than every peer must take, and headers unindexed.
func (c *conn) applySettings(frame *http2.SettingsFrame) error {
	if frame.IsAck() {
		return nil
	}
	if window, set := frame.Value(http2.SettingInitialWindowSize); set {
		c.mu.Lock()
		if c.stream != nil {
			c.stream.window += int64(window) - c.firstWindow
		}
		c.firstWindow = int64(window)
		c.widened.Broadcast()
		c.mu.Unlock()
	}
	c.writer.write(func(f *frames) { _ = f.WriteSettingsAck() })
	return nil
}

func (c *conn) open(frame *http2.MetaHeadersFrame) error {
	id := frame.StreamID
	if frame.Truncated || id%2 == 0 || id <= c.lastStream || c.work.streams() >= mostStreamsQueued {
		return errProtocol
	}
	c.lastStream = id
	if c.current() != nil {
		c.writer.write(func(f *frames) { _ = f.WriteRSTStream(id, http2.ErrCodeRefusedStream) })
		return nil
	}
	s := newStream(c, id)
	c.mu.Lock()
	c.stream = s
	c.unused = 0
	s.window = c.firstWindow
	c.mu.Unlock()
	method, fields := frame.PseudoValue("path"), frame.RegularFields()
	c.work.add(job{opens: true, do: func() { s.open(method, fields) }})
	if frame.StreamEnded() {
		return s.read(0, true)
	}
	return nil
}

// checkAlive closes a connection whose peer has gone without a word, or that is not used.
func (c *conn) checkAlive() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.silent++
	if c.stream == nil {
		c.unused++
	}
	if max(c.silent, c.unused) > closeAfter {
		c.close()
	} else if c.silent > pingAfter {
		c.server.running.Go(func() { c.writer.write(func(f *frames) { _ = f.WritePing(false, [8]byte{}) }) })
	}
}
