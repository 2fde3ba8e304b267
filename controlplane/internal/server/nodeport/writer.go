package nodeport

import (
	"bytes"
	"crypto/tls"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// writePatience is how long a peer may leave its socket unread before it is dropped.
const writePatience = 2 * time.Minute

// frames encodes some for one write. Writing to its buffer cannot fail, so callers pass over the framer's errors.
type frames struct {
	*http2.Framer
	buffer bytes.Buffer
}

// spareFrames are shared, since a connection of its own would keep the buffers of its largest frame.
var spareFrames = sync.Pool{New: func() any {
	f := &frames{}
	f.Framer = http2.NewFramer(&f.buffer, nil)
	return f
}}

// writeHeaders takes names and values in turn. They must fit one frame.
func (f *frames) writeHeaders(stream uint32, last bool, pairs ...string) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	encoder.SetMaxDynamicTableSize(0)
	for i := 0; i < len(pairs); i += 2 {
		_ = encoder.WriteField(hpack.HeaderField{Name: pairs[i], Value: pairs[i+1]})
	}
	_ = f.WriteHeaders(
		http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndStream: last, EndHeaders: true})
}

// writer lets one goroutine at a time write to a connection.
type writer struct {
	mu   sync.Mutex
	conn *tls.Conn
}

// write calls encode in its turn, and closes the connection if what that gives cannot be sent.
func (w *writer) write(encode func(*frames)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := spareFrames.Get().(*frames)
	defer spareFrames.Put(f)
	f.buffer.Reset()
	encode(f)
	_ = w.conn.SetWriteDeadline(time.Now().Add(writePatience)) // It fails only where the write does.
	if _, err := w.conn.Write(f.buffer.Bytes()); err != nil {
		_ = w.conn.NetConn().Close()
	}
}
