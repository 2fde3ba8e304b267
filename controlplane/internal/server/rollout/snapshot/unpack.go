package snapshot

import (
	"archive/tar"
	"compress/gzip"
	"fmt"
	"io"

	"github.com/musterfleet/muster/controlplane/internal/external/tarball"
)

// Unpack lays an archive over dir, and writes nothing outside it. Files that the
// archive lacks, such as those of the password lookup, stay.
func Unpack(archive io.Reader, dir string) error {
	plain, err := gzip.NewReader(archive)
	if err != nil {
		return fmt.Errorf("the project is not a gzip archive: %w", err)
	}
	var seen tally
	err = tarball.Unpack(plain, dir, 0o700, func(header *tar.Header) error { return seen.count(header.Size) })
	if err != nil {
		return fmt.Errorf("the project's archive: %w", err)
	}
	return nil
}
