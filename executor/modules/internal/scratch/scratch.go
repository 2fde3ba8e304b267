// Package scratch holds large content that a module must see before it can plan.
package scratch

import (
	"context"
	"io"
	"os"
)

// Hold keeps what fill writes in a file that has no name, so that nothing is left
// however the call ends. It lasts as long as ctx. An empty dir is the usual one.
func Hold(ctx context.Context, dir string, fill func(context.Context, io.Writer) error) (*io.SectionReader, error) {
	file, err := os.CreateTemp(dir, ".muster-")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { file.Close() })
	if err := os.Remove(file.Name()); err != nil {
		return nil, err
	}
	if err := fill(ctx, file); err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	return io.NewSectionReader(file, 0, size), err
}

// Open gives a file that exists the same form.
func Open(ctx context.Context, path string) (*io.SectionReader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { file.Close() })
	size, err := file.Seek(0, io.SeekEnd)
	return io.NewSectionReader(file, 0, size), err
}

// From returns a function that writes all of held, as often as it is called.
func From(held *io.SectionReader) func(context.Context, io.Writer) error {
	return func(_ context.Context, w io.Writer) error {
		_, err := io.Copy(w, io.NewSectionReader(held, 0, held.Size()))
		return err
	}
}
