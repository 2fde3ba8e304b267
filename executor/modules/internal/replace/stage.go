package replace

import (
	"context"
	"crypto/rand"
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

// staged is a private file that holds new content.
type staged struct {
	place fsattr.Info
	// file stays open until it has its attributes. Those are set through it, and not by a name that could be swapped.
	file *os.File
}

// discard removes the file, unless it has been renamed.
func (s *staged) discard() {
	_ = s.file.Close() // It is closed already if all went well.
	_ = s.place.Remove()
}

// stage writes the content for dest to a new private file in dir, and syncs it.
func stage(
	ctx context.Context, dir *fsattr.Dir, dest string, fill func(context.Context, io.Writer) error,
) (*staged, error) {
	extension := filepath.Ext(dest) // Some validators go by it.
	if len(extension) > longestExtension {
		extension = ""
	}
	place, _ := dir.Observe(tempPrefix + rand.Text()[:12] + extension) // Creating it fails for the same reasons.
	file, err := place.Open(os.O_WRONLY | os.O_CREATE | os.O_EXCL)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		//nolint:staticcheck // Playbooks match on it.
		return nil, fmt.Errorf("Destination %s %w (%w)", Parent(place.Path), errNotWritable, errors.Unwrap(err))
	} else if err != nil {
		return nil, err
	}
	temp := &staged{place: place, file: file}
	if err = fill(ctx, file); err == nil {
		err = file.Sync()
	}
	if err != nil {
		temp.discard()
		return nil, err
	}
	return temp, nil
}

// From returns a function that streams the file at path, and stops when its context ends.
func From(path string) func(context.Context, io.Writer) error {
	return stream(func() (*os.File, error) { return os.Open(path) })
}

// FromObserved is [From] for a regular file, and refuses a link that has taken its place.
func FromObserved(info fsattr.Info) func(context.Context, io.Writer) error {
	return stream(func() (*os.File, error) { return info.Open(os.O_RDONLY) })
}

func stream(open func() (*os.File, error)) func(context.Context, io.Writer) error {
	return func(ctx context.Context, w io.Writer) error {
		file, err := open()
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
func (f *File) overwrite(ctx context.Context, temp *staged, old fsattr.Info) error {
	final := f.Wanted.WithMode(fsattr.Exactly(f.Wanted.FilePerm(old)))
	source, err := temp.place.Open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	dest, err := old.Open(os.O_WRONLY)
	if err != nil {
		return err
	}
	defer dest.Close()
	// The mode may be closing, so it goes first.
	if err := final.Ownership().WithMode(final.Mode).ApplyAt(ctx, old); err != nil {
		return err
	}
	if err := copyOver(dest, source, old.Size); err != nil {
		return err
	}
	return final.ApplyAt(ctx, old)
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
