package replace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
)

const (
	tempPrefix = ".muster-"
	// longestExtension keeps the temporary name legal beside a file with the longest legal name.
	longestExtension = 32
	// copyStep is how much is copied between looks at the context.
	copyStep = 8 << 20
)

var errNotWritable = errors.New("not writable")

// Parent is filepath.Dir without its cleaning, which is wrong for ".." after a link.
func Parent(path string) string {
	dir, _ := filepath.Split(strings.TrimRight(path, "/"))
	if trimmed := strings.TrimRight(dir, "/"); trimmed != "" {
		return trimmed
	}
	if filepath.IsAbs(path) {
		return "/"
	}
	return "."
}

// stage writes the content for dest to a new private file in dir, and syncs it.
func stage(ctx context.Context, dir, dest string, fill func(context.Context, io.Writer) error) (string, error) {
	extension := filepath.Ext(dest) // Some validators go by it.
	if len(extension) > longestExtension || strings.Contains(extension, "*") {
		extension = ""
	}
	temp, err := os.CreateTemp(dir, tempPrefix+"*"+extension)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		//nolint:staticcheck // Playbooks match on it.
		return "", fmt.Errorf("Destination %s %w (%w)", dir, errNotWritable,
			errors.Unwrap(err))
	} else if err != nil {
		return "", err
	}
	if err = fill(ctx, temp); err == nil {
		err = temp.Sync()
	}
	if closing := temp.Close(); err == nil {
		err = closing
	}
	if err != nil {
		os.Remove(temp.Name())
		return "", err
	}
	return temp.Name(), nil
}

// From returns a function that streams the file at path, and stops when its context ends.
func From(path string) func(context.Context, io.Writer) error {
	return func(ctx context.Context, w io.Writer) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		buffer := buffers.Get().(*[32 << 10]byte)
		defer buffers.Put(buffer)
		for ctx.Err() == nil {
			copied, err := io.CopyBuffer(w, io.LimitReader(file, copyStep), buffer[:])
			if err != nil || copied < copyStep {
				return err
			}
		}
		return context.Cause(ctx)
	}
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// overwrite copies the staged content into the destination itself. Once begun
// it ignores cancellation, which would leave half a file.
func (f *File) overwrite(ctx context.Context, temp string) error {
	final := f.Wanted.WithMode(fsattr.Exactly(f.Wanted.FilePerm(f.Old)))
	source, err := os.Open(temp)
	if err != nil {
		return err
	}
	defer source.Close()
	dest, err := os.OpenFile(f.Old.Path, os.O_WRONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer dest.Close()
	// The mode may be closing, so it goes first.
	if err := final.Ownership().WithMode(final.Mode).Apply(ctx, f.Old.Path); err != nil {
		return err
	}
	if err := copyOver(dest, source, f.Old.Size); err != nil {
		return err
	}
	return final.Apply(ctx, f.Old.Path)
}

func copyOver(dest, source *os.File, oldSize int64) error {
	size, err := source.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	copyRange := func(from, to int64) error {
		_, err := io.Copy(io.NewOffsetWriter(dest, from), io.NewSectionReader(source, from, to-from))
		return err
	}
	// What needs new space goes first, so that a full disk is met while the old content is whole.
	shared := min(size, oldSize)
	if err := copyRange(shared, size); err != nil {
		return errors.Join(err, dest.Truncate(oldSize))
	}
	if err := copyRange(0, shared); err != nil {
		return err
	}
	if err := dest.Truncate(size); err != nil {
		return err
	}
	return dest.Sync()
}
