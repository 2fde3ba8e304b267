package files

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// source is the content of a copy, from the control plane or from the node.
type source struct {
	size   int64
	copyTo func(context.Context, io.Writer) error
	// sha256 is nil for a file on the node.
	sha256 []byte
	// inline is the whole content, when it came in the call.
	inline []byte
}

func sentSource(content *module.Content) source {
	src := source{size: content.Size, copyTo: content.CopyTo, sha256: content.SHA256}
	if data, whole := content.Inline(); whole {
		src.inline = data
	}
	return src
}

func localSource(info fsattr.Info) source {
	return source{size: info.Size, copyTo: replace.FromObserved(info)}
}

// matches reports whether old is a regular file with this content, reading as little as it can.
func (s source) matches(ctx context.Context, old fsattr.Info) (same bool, err error) {
	if !old.Is(syscall.S_IFREG) || old.Size != s.size {
		return false, nil
	}
	if s.inline != nil {
		current, err := os.ReadFile(old.Path)
		return bytes.Equal(current, s.inline), err
	}
	if s.sha256 == nil {
		s.sha256, err = sum256(ctx, s.copyTo)
		if err != nil {
			return false, err
		}
	}
	current, err := sum256(ctx, replace.FromObserved(old))
	return bytes.Equal(current, s.sha256), err
}

func sum256(ctx context.Context, copyTo func(context.Context, io.Writer) error) ([]byte, error) {
	digest := sha256.New()
	err := copyTo(ctx, digest)
	return digest.Sum(nil), err
}

func hexSum(digest hash.Hash) value.Text { return value.Text(hex.EncodeToString(digest.Sum(nil))) }

func (s source) diff(ctx context.Context, old fsattr.Info) module.Diff {
	diff := module.Diff{AfterHeader: old.Path}
	var before, after cappedBuffer
	var err error
	if target, _ := old.Target(); target.Is(syscall.S_IFREG) {
		diff.BeforeHeader = old.Path
		err = replace.From(target.Path)(ctx, &before)
	}
	if s.size > module.MaxDiffSize {
		err = errTooLarge
	} else if err == nil {
		err = s.copyTo(ctx, &after)
	}
	if fault, ok := errors.AsType[*fs.PathError](err); ok {
		err = fault.Err
	}
	if err != nil {
		diff.Omitted = err.Error()
	}
	diff.Before, diff.After = before, after
	return diff
}

var errTooLarge = fmt.Errorf("larger than %d KiB", module.MaxDiffSize>>10)

// cappedBuffer holds one side of a diff, and refuses more than a diff can show.
type cappedBuffer []byte

func (b *cappedBuffer) Write(data []byte) (int, error) {
	if len(*b)+len(data) > module.MaxDiffSize {
		return 0, errTooLarge
	}
	*b = append(*b, data...)
	return len(data), nil
}
