package snapshot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestASnapshotStandsAlone(t *testing.T) {
	root := t.TempDir()
	outside := t.TempDir()
	target := t.TempDir()
	check(t, os.Mkdir(root+"/.git", 0o755), os.WriteFile(root+"/.git/config", nil, 0o644),
		os.WriteFile(root+"/script é", []byte("one"), 0o555), os.WriteFile(outside+"/key", []byte("two"), 0o600),
		os.WriteFile(outside+"/unnamed", nil, 0o600), os.WriteFile(target+"/generated", []byte("three"), 0o600),
		os.Symlink(outside+"/key", root+"/linked"), os.Symlink(".", root+"/loop"),
		os.Symlink("nowhere", root+"/dangling"))
	packer := &Packer{Root: root, Skip: func(dir string) bool { return filepath.Base(dir) == ".git" }}
	key := packer.Place(outside + "/key")
	archive, err := packer.Pack()
	check(t, err, os.RemoveAll(outside), Unpack(bytes.NewReader(archive), target),
		os.WriteFile(target+"/linked", []byte("changed"), 0o600), Unpack(bytes.NewReader(archive), target))
	for name, want := range map[string]string{"script é": "one", "loop/script é": "one", key: "two", "linked": "two", "generated": "three"} {
		if got, err := os.ReadFile(filepath.Join(target, name)); string(got) != want {
			t.Errorf("%s holds %q, %v", name, got, err)
		}
	}
	if info, err := os.Stat(target + "/script é"); err != nil || info.Mode() != 0o555 {
		t.Errorf("the script's mode is lost: %v, %v", info, err)
	}
	for _, name := range []string{".git", filepath.Dir(key) + "/unnamed"} {
		if _, err := os.Stat(filepath.Join(target, name)); err == nil {
			t.Errorf("%s was packed", name)
		}
	}
}

func archiveOf(headers ...*tar.Header) []byte {
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	entries := tar.NewWriter(compressor)
	for _, header := range headers {
		_ = entries.WriteHeader(header)
	}
	_ = entries.Close()
	_ = compressor.Close()
	return archive.Bytes()
}

func TestAnArchivePastTheLimitIsRefusedUnread(t *testing.T) {
	err := Unpack(bytes.NewReader(archiveOf(&tar.Header{Name: "huge", Size: maxUnpacked + 1})), t.TempDir())
	if !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
}

func FuzzUnpackWritesNothingOutside(f *testing.F) {
	f.Add("up", "..", "up/escaped")
	f.Add("a", "b", "../escaped")
	f.Add("../escaped", "b", "c")
	f.Fuzz(func(t *testing.T, link, target, file string) {
		parent := t.TempDir()
		check(t, os.Mkdir(parent+"/project", 0o700))
		_ = Unpack(
			bytes.NewReader(archiveOf(&tar.Header{Typeflag: tar.TypeSymlink, Name: link, Linkname: target},
				&tar.Header{Name: file})),
			parent+"/project",
		)
		if entries, _ := os.ReadDir(parent); len(entries) != 1 {
			t.Errorf("beside the project lie %v", entries)
		}
	})
}
