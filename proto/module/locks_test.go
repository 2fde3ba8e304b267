package module

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestAPathIsHeldUnderEveryName(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "file")
	link := filepath.Join(dir, "link")
	other := filepath.Join(dir, "other")
	err := errors.Join(os.WriteFile(file, nil, 0o600), os.Symlink("file", link),
		os.Symlink(".", filepath.Join(dir, "here")))
	if err != nil {
		t.Fatal(err)
	}
	for _, names := range [][2]string{{file, file}, {file, link}, {link, file}, {filepath.Join(dir, "here", "new"), filepath.Join(dir, "new")}} {
		synctest.Test(t, func(t *testing.T) {
			var locks Locks
			try := func(path string) *hold {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				h, _ := locks.acquire(ctx, path)
				return h
			}
			first := try(names[0])
			if try(names[1]) != nil {
				t.Errorf("%s was taken while %s was held", names[1], names[0])
			}
			if try(other) == nil {
				t.Error("another path had to wait")
			}
			time.AfterFunc(time.Millisecond, func() { locks.release(first) })
			if try(names[1]) == nil {
				t.Errorf("%s was not handed on", names[1])
			}
		})
	}
}
