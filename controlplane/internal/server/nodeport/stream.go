package nodeport

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// longestStatus keeps the text of a status within one frame, however it is escaped.
const longestStatus = 2 << 10

// ErrDone ends a stream with the status OK.
var ErrDone = errors.New("the stream has ended")

var responseHeaders = []string{":status", "200", "content-type", "application/grpc"}

// Stream is one call. Only one goroutine at a time may send on it.
type Stream struct {
	conn *conn
	id   uint32
	// ctx ends with the stream, and has the reason as its cause.
	ctx    context.Context
	cancel context.CancelCauseFunc

	// partial belongs to the connection's goroutine. It holds the start of a message.
	partial []byte

	// These belong to the connection's queue.
	admitted context.Context
	headers  []hpack.HeaderField
	began    time.Time
	handler  Handler
	refused  bool
	message  []byte

	// The connection's lock guards these. Window is how much may be sent, owed how much has arrived since the peer's
	// window was last opened, and waiting how much of that the handler has yet to take.
	window        int64
	owed, waiting int

	// leaving is held while a message is being sent.
	leaving sync.Mutex
	// The writer's lock guards these.
	sentHeader, sentStatus bool
}

func newStream(c *conn, id uint32) *Stream {
	s := &Stream{conn: c, id: id}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s
}

// Context ends with the stream. Its cause is the reason.
func (s *Stream) Context() context.Context { return s.ctx }

// Admitted is the context that [Config.Admit] has given. It does not end.
func (s *Stream) Admitted() context.Context { return s.admitted }

// HasHeader reports whether the peer has sent that metadata. It may be asked only by [Config.Open].
func (s *Stream) HasHeader(name string) bool {
	return slices.ContainsFunc(s.headers, func(field hpack.HeaderField) bool { return field.Name == name })
}

func (s *Stream) open(method string, headers []hpack.HeaderField) {
	server := s.conn.server
	var err error
	s.admitted, err = server.Admit(s.conn.tls.RemoteAddr(), s.conn.tls.ConnectionState(), method)
	if err == nil && method != server.Method {
		err = status.Error(codes.Unimplemented, "a node's connection serves only its stream")
	}
	if err != nil {
		s.End(err)
		return
	}
	s.began = time.Now()
	server.Metrics.started.Inc()
	s.headers = headers
	s.handler, err = server.Open(s)
	s.headers = nil
	s.refuse(err)
}

// refuse ends the stream if its handler has failed, and keeps further messages from that.
func (s *Stream) refuse(err error) {
	if err == nil {
		return
	}
	s.refused = true
	if !errors.Is(err, ErrDone) {
		err = s.conn.server.Public(s.ctx, s.conn.server.Method, err)
	}
	s.End(err)
}

// SendHeader tells the peer that the call has been taken.
func (s *Stream) SendHeader() { s.conn.writer.write(s.writeHeader) }

// writeHeader needs the writer's lock.
func (s *Stream) writeHeader(f *frames) {
	if !s.sentHeader && !s.sentStatus {
		s.sentHeader = true
		f.writeHeaders(s.id, false, responseHeaders...)
	}
}

// End gives the peer a status. It waits for nothing, and only the first counts.
func (s *Stream) End(err error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.finishLocked(err) {
		// The peer may open its next stream only after this, so the connection is still free for that.
		s.conn.server.running.Go(func() { s.conn.writer.write(s.writeStatus) })
	}
}

// finish ends a stream that the peer or the connection has ended.
func (s *Stream) finish(cause error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.finishLocked(cause)
}

func (s *Stream) finishLocked(cause error) (first bool) {
	if s.conn.stream != s {
		return false
	}
	s.conn.stream = nil
	s.cancel(cause)
	s.conn.widened.Broadcast()
	s.conn.work.add(job{do: s.conclude})
	return true
}

func (s *Stream) conclude() {
	if !s.began.IsZero() {
		s.conn.server.Metrics.countEnd(s.status().Code(), time.Since(s.began))
	}
	if s.handler != nil {
		s.handler.Ended()
		s.handler = nil // A frame that was half read when the stream ended may still bring a message.
	}
}

func (s *Stream) status() *status.Status {
	if cause := context.Cause(s.ctx); !errors.Is(cause, ErrDone) {
		return status.Convert(cause)
	}
	return status.New(codes.OK, "")
}

func (s *Stream) writeStatus(f *frames) {
	ending := s.status()
	text := ending.Message()
	fields := []string{
		"grpc-status", strconv.Itoa(int(ending.Code())),
		"grpc-message", url.PathEscape(text[:min(len(text), longestStatus)]),
	}
	if !s.sentHeader {
		fields = slices.Concat(responseHeaders, fields)
	}
	s.sentStatus = true
	f.writeHeaders(s.id, true, fields...)
	_ = f.WriteRSTStream(s.id, http2.ErrCodeNo) // The peer need send no more.
}
