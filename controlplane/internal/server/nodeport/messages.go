package nodeport

import (
	"context"
	"encoding/binary"
	"io"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// gRPC puts before each message one byte that says whether it is compressed, and four for its length.
const prefixLength = 5

// read takes the payload of a frame. Memory grows with what has arrived, and not with what a prefix announces.
func (s *Stream) read(length int, last bool) error {
	have := len(s.partial)
	s.partial = slices.Grow(s.partial, length)[:have+length]
	if _, err := io.ReadFull(s.conn.tls, s.partial[have:]); err != nil {
		return err
	}
	whole, err := wholeMessages(s.partial, s.conn.server.LargestMessage)
	if err != nil {
		s.End(err)
		return nil
	}
	if !s.account(length, whole) {
		return errFlowControl
	}
	if messages := s.partial[:whole]; whole > 0 {
		s.partial = append([]byte(nil), s.partial[whole:]...)
		s.conn.work.add(job{do: func() { s.deliver(messages) }})
	}
	if last {
		s.conn.work.add(job{do: func() { s.End(ErrDone) }})
	}
	s.reopenWindow()
	return nil
}

// wholeMessages returns how many of the first bytes are whole messages.
func wholeMessages(data []byte, largest int) (whole int, err error) {
	for len(data)-whole >= prefixLength {
		size := int64(binary.BigEndian.Uint32(data[whole+1:]))
		switch {
		case data[whole] != 0:
			return 0, status.Error(codes.Unimplemented, "messages must not be compressed")
		case size > int64(largest):
			return 0, status.Errorf(codes.ResourceExhausted, "a message of %d bytes is past the limit of %d", size, largest)
		case int64(len(data)-whole-prefixLength) < size:
			return whole, nil
		}
		whole += prefixLength + int(size)
	}
	return whole, nil
}

// account notes bytes that have arrived, and those that now wait for the handler. It reports whether the peer has kept
// to its window.
func (s *Stream) account(arrived, waiting int) bool {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.owed += arrived
	s.waiting += waiting
	return s.owed <= s.conn.server.Window
}

// reopenWindow lets the peer send more, unless the handler has a whole window's worth yet to take.
func (s *Stream) reopenWindow() {
	c := s.conn
	c.mu.Lock()
	owed := s.owed
	due := owed >= c.server.Window/4 && s.waiting < c.server.Window && c.stream == s
	if due {
		s.owed = 0
	}
	c.mu.Unlock()
	if due {
		c.writer.write(func(f *frames) { _ = f.WriteWindowUpdate(s.id, uint32(owed)) })
	}
}

func (s *Stream) deliver(messages []byte) {
	for rest := messages; len(rest) > 0 && s.handler != nil && !s.refused; {
		end := prefixLength + int(binary.BigEndian.Uint32(rest[1:]))
		s.message, rest = rest[prefixLength:end], rest[end:]
		s.conn.server.Metrics.received.Inc()
		s.refuse(s.handler.Receive())
	}
	s.message = nil
	s.account(0, -len(messages))
	s.reopenWindow()
}

// RecvMsg decodes the message for which [Handler.Receive] was called.
func (s *Stream) RecvMsg(into any) error {
	if err := proto.Unmarshal(s.message, into.(proto.Message)); err != nil {
		return status.Errorf(codes.InvalidArgument, "the message could not be read: %s", err)
	}
	return nil
}

// SendMsg waits for the message before to have left. A large one leaves in the background, so that its sender can
// still be cancelled if the peer does not read.
func (s *Stream) SendMsg(message any) error {
	size := proto.Size(message.(proto.Message))
	data := binary.BigEndian.AppendUint32(make([]byte, 1, prefixLength+size), uint32(size))
	data, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(data, message.(proto.Message))
	if err != nil {
		// Whoever waits for the answer must learn that there will be none.
		s.End(status.Errorf(codes.Internal, "a message could not be written: %s", err))
		return err
	}
	s.leaving.Lock()
	if s.ctx.Err() != nil {
		s.leaving.Unlock()
		return context.Cause(s.ctx)
	}
	s.conn.server.Metrics.sent.Inc()
	if len(data) > largestFrame {
		go s.send(data)
	} else {
		s.send(data)
	}
	return nil
}

func (s *Stream) send(data []byte) {
	defer s.leaving.Unlock()
	for len(data) > 0 {
		length := s.reserve(min(len(data), largestFrame))
		if length == 0 {
			return
		}
		s.conn.writer.write(func(f *frames) { s.writeData(f, data[:length]) })
		data = data[length:]
	}
}

// reserve takes up to so many bytes from both windows. It returns 0 once the stream has ended.
func (s *Stream) reserve(wanted int) int {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.stream == s && min(c.window, s.window) <= 0 {
		c.widened.Wait()
	}
	if c.stream != s {
		return 0
	}
	length := min(int64(wanted), c.window, s.window)
	c.window -= length
	s.window -= length
	return int(length)
}

// writeData needs the writer's lock. The status may have got there first.
func (s *Stream) writeData(f *frames, data []byte) {
	if s.sentStatus {
		s.conn.mu.Lock()
		defer s.conn.mu.Unlock()
		s.conn.window += int64(len(data))
		return
	}
	s.writeHeader(f)
	_ = f.WriteData(s.id, false, data)
}
