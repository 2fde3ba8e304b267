package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// openSnapshot returns a directory with the same few files each time.
func openSnapshot(t *testing.T) *Workspace {
	t.Helper()
	dir := t.TempDir()
	check(t, os.MkdirAll(dir+"/a/b", 0o755), os.WriteFile(dir+"/a/b/c", []byte("snap"), 0o644),
		os.WriteFile(dir+"/b", []byte("snap"), 0o644))
	w, err := Open(dir, func(path string) bool { return path == "cache" })
	check(t, err)
	return w
}

// store holds the last that was kept of each path, as the server does.
type store map[string]stored

type stored struct {
	file    *journalv1.File
	content []byte
}

func (s store) keep(t *testing.T, w *Workspace) (paths []string) {
	t.Helper()
	changes, err := w.Changes()
	check(t, err)
	check(t, changes.Each(func(file *journalv1.File, content io.Reader) (err error) {
		entry := stored{file: file}
		if content != nil {
			entry.content, err = io.ReadAll(content)
		}
		s[string(file.GetPath())] = entry
		paths = append(paths, string(file.GetPath()))
		return err
	}))
	changes.Kept()
	return paths
}

func describe(t *testing.T, dir string) (entries []string) {
	t.Helper()
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		info, err := entry.Info()
		target, _ := os.Readlink(filepath.Join(dir, path))
		var content []byte
		if entry.Type().IsRegular() {
			content, _ = os.ReadFile(filepath.Join(dir, path))
		}
		entries = append(entries, fmt.Sprintf("%s %s %q %s", path, info.Mode(), content, target))
		return err
	}))
	return entries
}

// scribble makes one change. Many fail, such as a file beneath a file, which is as good as none.
func scribble(random *rand.Rand, dir string) {
	path := dir
	for range 1 + random.IntN(3) {
		path = filepath.Join(path, string(rune('a'+random.IntN(3))))
	}
	kind := random.IntN(5)
	if kind > 0 {
		_ = os.RemoveAll(path)
	}
	switch kind {
	case 0, 1: // The first writes in place, and keeps the size.
		_ = os.WriteFile(path, fmt.Appendf(nil, "%04d", random.IntN(10_000)), 0o640)
	case 2:
		_ = os.MkdirAll(path, 0o750)
	case 3:
		_ = os.Symlink("nowhere", path)
	}
}

func TestWhatWasKeptRebuildsTheDirectoryElsewhere(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 1))
		here := openSnapshot(t)
		kept := store{}
		for range 8 {
			for range 3 {
				scribble(random, here.dir)
			}
			kept.keep(t, here)
		}
		there := openSnapshot(t)
		for _, path := range slices.Sorted(maps.Keys(kept)) {
			check(t, Restore(there.dir, kept[path].file, bytes.NewReader(kept[path].content)))
		}
		if want, got := describe(t, here.dir), describe(t, there.dir); !slices.Equal(got, want) {
			t.Errorf("seed %d: want %q\ngot %q", seed, want, got)
		}
	}
}

func TestOnlyWhatHasChangedIsKept(t *testing.T) {
	w := openSnapshot(t)
	kept := store{}
	check(t, os.WriteFile(w.dir+"/new", nil, 0o600), os.Mkdir(w.dir+"/cache", 0o700),
		os.WriteFile(w.dir+"/cache/x", nil, 0o600))
	if first, second := kept.keep(t, w), kept.keep(t, w); !slices.Equal(first, []string{"new"}) || second != nil {
		t.Errorf("it kept %q, and then %q", first, second)
	}
}

func TestMoreThanTheLimitIsRefusedUntilItIsDeleted(t *testing.T) {
	w := openSnapshot(t)
	check(t, os.Truncate(w.dir+"/b", MaxBytes+1))
	if _, err := w.Changes(); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	check(t, os.Remove(w.dir+"/b"))
	store{}.keep(t, w)
}
