package archives

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
)

// visitor is given each member in turn. Those of a zip are described as tar would describe them.
type visitor func(header *tar.Header, content io.Reader) error

// archive can be read from its start any number of times.
type archive struct {
	// handler is the name of the format in a result.
	handler    string
	data       *io.SectionReader
	decompress func(io.Reader) (io.Reader, error)
}

const zipHandler = "ZipArchive"

// identify goes by the content, since a download's name often says nothing.
func identify(data *io.SectionReader) archive {
	head := make([]byte, 6)
	_, _ = data.ReadAt(head, 0) // What is too short fails as a tar.
	switch starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }; {
	case starts("PK\x03\x04"), starts("PK\x05\x06"):
		return archive{zipHandler, data, nil}
	case starts("\x1f\x8b"):
		return archive{"TgzArchive", data, func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }}
	case starts("BZh") && string(head[4:]) == "1A":
		return archive{"TarBzipArchive", data, func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }}
	case starts("\xfd7zXZ\x00"):
		return archive{"TarXzArchive", data, func(r io.Reader) (io.Reader, error) { return xz.NewReader(r) }}
	case starts("\x28\xb5\x2f\xfd"):
		return archive{"TarZstdArchive", data, func(r io.Reader) (io.Reader, error) {
			return zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) // One at a time starts nothing that needs closing.
		}}
	}
	return archive{"TarArchive", data, func(r io.Reader) (io.Reader, error) { return r, nil }}
}

func (a archive) each(visit visitor) error {
	if a.handler == zipHandler {
		return a.eachZipped(visit)
	}
	stream, err := a.decompress(bufio.NewReaderSize(io.NewSectionReader(a.data, 0, a.data.Size()), 64<<10))
	if err != nil {
		return err
	}
	members := tar.NewReader(stream)
	for first := true; ; first = false {
		header, err := members.Next()
		switch {
		case first && err != nil && (!errors.Is(err, io.EOF) || a.data.Size() == 0):
			return errors.New("it is neither a zip nor a tar archive")
		case errors.Is(err, io.EOF):
			// The compression's own checksum comes last. What follows that is padding.
			if _, err := io.Copy(io.Discard, stream); !errors.Is(err, gzip.ErrHeader) {
				return err
			}
			return nil
		case err != nil:
			return err
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		case header.Typeflag == tar.TypeGNUSparse, header.Typeflag == tar.TypeCont:
			header.Typeflag = tar.TypeReg
		}
		if err := visit(header, members); err != nil {
			return err
		}
	}
}

func (a archive) eachZipped(visit visitor) error {
	members, err := zip.NewReader(a.data, a.data.Size())
	if err != nil {
		return err
	}
	umask := int64(fsattr.Umask())
	for _, member := range members.File {
		if err := visitZipped(member, umask, visit); err != nil {
			return err
		}
	}
	return nil
}

func visitZipped(member *zip.File, umask int64, visit visitor) error {
	const encrypted, madeOnUnix, longestLink = 1, 3, 4096
	if member.Flags&encrypted != 0 {
		return fmt.Errorf("the member %q is encrypted, which is not supported", member.Name)
	}
	content, err := member.Open()
	if err != nil {
		return fmt.Errorf("%s: %w", member.Name, err)
	}
	defer content.Close()
	mode := member.Mode()
	header := &tar.Header{
		Name:     member.Name,
		Typeflag: tar.TypeReg,
		Mode:     int64(mode.Perm()),
		Size:     int64(member.UncompressedSize64),
		ModTime:  member.Modified,
	}
	usual := int64(0o666)
	if mode.IsDir() {
		header.Typeflag = tar.TypeDir
		usual = 0o777
	} else if mode&fs.ModeSymlink != 0 {
		target, err := io.ReadAll(io.LimitReader(content, longestLink))
		if err != nil {
			return err
		}
		header.Typeflag = tar.TypeSymlink
		header.Linkname = string(target)
	}
	if member.CreatorVersion>>8 != madeOnUnix || header.Mode == 0 {
		header.Mode = usual &^ umask
	}
	return visit(header, content)
}
