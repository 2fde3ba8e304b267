package galaxy

import (
	"archive/tar"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/external/runcmd"
	"github.com/musterfleet/muster/controlplane/internal/external/tarball"
)

// The limits on an archive.
const (
	maxArchiveBytes   = 1 << 30
	maxArchiveEntries = 200_000
)

var archiveSuffixes = []string{".tar.gz", ".tgz", ".tar.bz2", ".tar"}

func isArchive(name string) bool {
	return slices.ContainsFunc(archiveSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

func isURL(name string) bool {
	return strings.HasPrefix(name, "http://") || strings.HasPrefix(name, "https://")
}

// hideCredentials makes a secret of the password or the token in a URL.
func (j *job) hideCredentials(address string) {
	if parsed, err := url.Parse(address); err == nil && isURL(address) {
		password, given := parsed.User.Password()
		if !given {
			password = parsed.User.Username()
		}
		j.Secrets.Add(password)
	}
}

func (j *job) clone(ctx context.Context, repository, revision string) (dir string, err error) {
	j.hideCredentials(repository)
	dir, err = os.MkdirTemp(j.scratch, "")
	if err == nil {
		_, err = runcmd.Clone(ctx, repository, revision, dir)
	}
	return dir, err
}

// archive unpacks a file or a URL.
func (j *job) archive(ctx context.Context, location string) (dir string, err error) {
	if isURL(location) {
		return j.download(ctx, j.newAPI(Server{}), location, "")
	}
	file, err := os.Open(strings.TrimPrefix(location, "file://"))
	if err != nil {
		return "", err
	}
	defer file.Close()
	return j.unpack(file, location)
}

// download unpacks what a URL gives, and checks it against digest unless that is empty.
func (j *job) download(ctx context.Context, from *api, address, digest string) (dir string, err error) {
	j.hideCredentials(address)
	err = from.get(ctx, address, func(body io.Reader) error {
		dir, err = j.unpackChecked(body, address, digest)
		return err
	})
	return dir, err
}

func (j *job) unpackChecked(body io.Reader, address, digest string) (dir string, err error) {
	sum := sha256.New()
	content := io.TeeReader(io.LimitReader(body, maxArchiveBytes), sum)
	dir, err = j.unpack(content, address)
	if err != nil || digest == "" {
		return dir, err
	}
	if _, err := io.Copy(io.Discard, content); err != nil {
		return "", err
	}
	if got := hex.EncodeToString(sum.Sum(nil)); !strings.EqualFold(got, digest) {
		return "", fmt.Errorf("%s has the SHA-256 %s, but its server says %s", address, got, digest)
	}
	return dir, nil
}

func (j *job) unpack(archive io.Reader, name string) (dir string, err error) {
	switch {
	case strings.HasSuffix(name, ".tar"):
	case strings.HasSuffix(name, ".bz2"):
		archive = bzip2.NewReader(archive)
	default:
		archive, err = gzip.NewReader(archive)
		if err != nil {
			return "", fmt.Errorf("%s is not a gzip archive: %w", name, err)
		}
	}
	dir, err = os.MkdirTemp(j.scratch, "")
	if err != nil {
		return "", err
	}
	var size, entries int64
	err = tarball.Unpack(archive, dir, 0o700, func(header *tar.Header) error {
		size += min(header.Size, maxArchiveBytes+1)
		entries++
		if size > maxArchiveBytes || entries > maxArchiveEntries {
			return fmt.Errorf("it unpacks to more than the limit of %d GiB or %d files", maxArchiveBytes>>30,
				maxArchiveEntries)
		}
		return nil
	})
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return dir, nil
}
