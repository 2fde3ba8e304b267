package mask

import (
	"io"
	"slices"
	"strings"
	"unsafe"
)

// blockSize is how much of a large write is searched at a time.
const blockSize = 64 << 10

// Writer masks a stream. It holds back only what may still become a secret.
// It is not safe for concurrent use.
type Writer struct {
	stream  stream
	to      io.Writer
	in, out []byte
}

// NewWriter returns a writer that masks what it passes to w. A secret that is
// added later applies to what is written after that.
func (s *Set) NewWriter(w io.Writer) *Writer { return &Writer{stream: stream{set: s}, to: w} }

// Write implements [io.Writer].
func (w *Writer) Write(p []byte) (int, error) {
	written := 0
	for block := range slices.Chunk(p, blockSize) {
		if err := w.pass(block, true); err != nil {
			return written, err
		}
		written += len(block)
	}
	return written, nil
}

// Close writes what was held back. It does not close the underlying writer.
func (w *Writer) Close() error { return w.pass(nil, false) }

func (w *Writer) pass(chunk []byte, more bool) error {
	// A new string for each block would cost a quarter of the time. The stream keeps no part of this one.
	w.in = append(append(w.in[:0], w.stream.tail...), chunk...)
	text := unsafe.String(unsafe.SliceData(w.in), len(w.in))
	w.out = w.stream.append(w.out[:0], text, more)
	if len(w.out) == 0 {
		return nil
	}
	_, err := w.to.Write(w.out)
	return err
}

// stream is the state of masking between the chunks of one text.
type stream struct {
	set *Set
	// tail is the end of the text so far. The positions below are in it.
	tail string
	// from is where the search resumes, and done how far the output has come.
	from, done int
	// carried is the end of a secret that starts before from, or zero.
	carried int
	// masking says that the output ends in a placeholder, which a secret at done continues.
	masking bool
}

// append appends to out as much masked text as is settled. Text is the tail and the next chunk.
func (st *stream) append(out []byte, text string, more bool) []byte {
	st.set.expected.wait()
	sc := scan{text: text, from: st.from, more: more}
	if st.carried > 0 {
		sc.spans = []span{{st.from - 1, st.carried}}
	}
	st.set.run(&sc)
	for _, hidden := range sc.hiddenSpans() {
		if hidden.start >= sc.hold {
			break
		}
		if hidden.end <= st.done {
			continue
		}
		out = st.show(out, sc.text, hidden.start)
		if !st.masking {
			out = append(out, Placeholder...)
			st.set.redactions.Add(1)
		}
		st.done, st.masking = hidden.end, true
	}
	out = st.show(out, sc.text, sc.hold)
	if !more {
		*st = stream{set: st.set}
		return out
	}

	from := min(sc.hold, sc.keep)
	cut := max(0, from-contextSize)
	st.tail, st.from, st.done, st.carried = strings.Clone(sc.text[cut:]), from-cut, st.done-cut, 0
	if covers(sc.spans, from-1) {
		st.carried = endingAfter(sc.spans, from-1)[0].end - cut
	}
	return out
}

func (st *stream) show(out []byte, text string, upTo int) []byte {
	if upTo > st.done {
		out = append(out, text[st.done:upTo]...)
		st.done, st.masking = upTo, false
	}
	return out
}
