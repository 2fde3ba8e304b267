package install

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/progress"
	"github.com/musterfleet/muster/proto/execstream"
)

// The limits on an archive, once unpacked.
const (
	maxArchiveBytes   = 1 << 30
	maxArchiveEntries = 1000
)

// Pack writes an archive of the plugin in dir to the directory out, and returns
// its path. Without platforms, it holds those of the manifest.
func Pack(
	ctx context.Context, dir, out string, platforms []execstream.Platform, display *progress.Display,
) (string, error) {
	manifest, err := bundle.ReadManifest(dir)
	if err != nil {
		return "", err
	}
	if len(platforms) == 0 {
		platforms, _ = bundle.ParsePlatforms(manifest.Platforms) // The manifest has been checked.
	}
	staging, err := newStaging(out, ".pack-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(staging)
	if err := assemble(ctx, dir, platforms, staging, display); err != nil {
		return "", err
	}
	name := fmt.Sprintf("%s-%s.tar.gz", manifest.FullName(), manifest.Version)
	file, err := os.Create(filepath.Join(staging, name))
	if err != nil {
		return "", err
	}
	if err := errors.Join(writeArchive(file, staging), file.Close()); err != nil {
		return "", err
	}
	return filepath.Join(out, name), os.Rename(file.Name(), filepath.Join(out, name))
}

// newStaging makes a directory from which a rename can reach parent, and returns its absolute path.
func newStaging(parent, prefix string) (string, error) {
	parent, err := filepath.Abs(parent)
	if err == nil {
		err = os.MkdirAll(parent, 0o777)
	}
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, prefix)
}

// writeArchive leaves out owners and times, so that equal packages give equal archives.
func writeArchive(w io.Writer, dir string) error {
	digests, err := measure(dir)
	if err != nil {
		return err
	}
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(digests)) {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: name, Mode: int64(packageMode(name)), Size: int64(len(data))})
		}
		if err == nil {
			_, err = archive.Write(data)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func unpackFile(path, out string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := unpack(file, out); err != nil {
		return fmt.Errorf("%s is not a sound plugin archive: %w", path, err)
	}
	return nil
}

// unpack writes only regular files with the names that a package may hold, so nothing lands outside out.
func unpack(r io.Reader, out string) error {
	compressed, err := gzip.NewReader(r)
	if err != nil {
		return err
	}
	limited := io.LimitReader(compressed, 2*maxArchiveBytes)
	archive := tar.NewReader(limited)
	room := int64(maxArchiveBytes)
	for range maxArchiveEntries + 1 {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, limited) // gzip's checksum comes last.
			return err
		} else if err != nil {
			return err
		}
		name := strings.TrimPrefix(header.Name, "./")
		room -= max(header.Size, 0)
		switch {
		case header.Typeflag == tar.TypeDir:
		case header.Typeflag != tar.TypeReg:
			return fmt.Errorf("%q is a link or a device", header.Name)
		case !bundle.IsPackageFile(name):
			return fmt.Errorf("%q has no place in a plugin", header.Name)
		case room < 0:
			return fmt.Errorf("it unpacks to more than the limit of %d GiB", maxArchiveBytes>>30)
		default:
			if err := writePackageFile(out, name, archive); errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("it holds %q twice", name)
			} else if err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("it has more than the limit of %d entries", maxArchiveEntries)
}
