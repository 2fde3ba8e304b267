package client

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
)

func TestKeysOfServersAndNodesAreNotUploaded(t *testing.T) {
	want := []string{"keys/authority.key", "site.yml"}
	files := fstest.MapFS{}
	for _, name := range append([]string{
		".git/config", "node/node.key", "server/muster.db", "server/keys/authority.key",
		"replica/keys/authority.key", "replica/keys/rollouts.key", "copied/authority.key", "copied/rollouts.key",
	}, want...) {
		files[name] = &fstest.MapFile{}
	}
	root := t.TempDir()
	if err := os.CopyFS(root, files); err != nil {
		t.Fatal(err)
	}
	packer, err := packerAround(filepath.Join(root, "site.yml"), root)
	if err != nil {
		t.Fatal(err)
	}
	archive, err := packer.Pack()
	if err != nil {
		t.Fatal(err)
	}
	if got := filesOf(t, archive); !slices.Equal(got, want) {
		t.Errorf("uploaded %q, want %q", got, want)
	}
}

func filesOf(t *testing.T, archive []byte) (names []string) {
	t.Helper()
	plain, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		t.Fatal(err)
	}
	for entries := tar.NewReader(plain); ; {
		switch header, err := entries.Next(); {
		case errors.Is(err, io.EOF):
			return names
		case err != nil:
			t.Fatal(err)
		case header.Typeflag == tar.TypeReg:
			names = append(names, header.Name)
		}
	}
}
