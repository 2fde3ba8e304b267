package module

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

const (
	// ChunkSize is the most content that one frame carries.
	ChunkSize = 256 << 10
	// ChunksAhead keeps a slow link busy, and bounds the memory of a transfer.
	ChunksAhead = 8
)

// Content is a file that the control plane offers with a call. Compare its
// digest first: a large one travels only when it is read.
type Content struct {
	SHA256 []byte
	Size   int64

	inline []byte
	fetch  func(ctx context.Context, sha256 []byte, offset int64, length int) ([]byte, error)
}

// NewContent reads what a call offers through the given services.
func NewContent(offer *executorv1.Content, services Services) *Content {
	return &Content{
		SHA256: offer.GetSha256(),
		Size:   int64(offer.GetSize()),
		inline: offer.GetInline(),
		fetch:  services.Fetch,
	}
}

// Content returns the file that came with the call, or nil.
func (n *Node) Content() *Content {
	if n.call.GetContent() == nil {
		return nil
	}
	return NewContent(n.call.GetContent(), n.services)
}

// Inline returns the whole content, if it was small enough to ride in the call.
func (c *Content) Inline() ([]byte, bool) { return c.inline, int64(len(c.inline)) == c.Size }

// CopyTo writes the content to w. It fails when what came does not match the digest.
func (c *Content) CopyTo(ctx context.Context, w io.Writer) error {
	if data, whole := c.Inline(); whole {
		_, err := w.Write(data)
		return err
	}
	if c.fetch == nil {
		return errors.New("the content is too large to reach this module")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	type chunk struct {
		data []byte
		err  error
	}
	digest := sha256.New()
	w = io.MultiWriter(w, digest)
	var queue []chan chunk
	for offset := int64(0); offset < c.Size || len(queue) > 0; queue = queue[1:] {
		for ; offset < c.Size && len(queue) < ChunksAhead; offset += ChunkSize {
			arrival := make(chan chunk, 1)
			queue = append(queue, arrival)
			go func(offset int64) {
				data, err := c.fetch(ctx, c.SHA256, offset, int(min(ChunkSize, c.Size-offset)))
				arrival <- chunk{data, err}
			}(offset)
		}
		next := <-queue[0]
		if next.err != nil {
			return next.err
		}
		if _, err := w.Write(next.data); err != nil {
			return err
		}
	}
	if !bytes.Equal(digest.Sum(nil), c.SHA256) {
		return errors.New("the source changed while it was being sent; run the task again")
	}
	return nil
}
