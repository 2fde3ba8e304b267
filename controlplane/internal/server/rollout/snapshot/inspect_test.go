package snapshot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
)

// archiveOfNames makes a directory of each name that ends in a slash, and of the others a file that holds the name.
func archiveOfNames(t testing.TB, names ...string) []byte {
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	entries := tar.NewWriter(compressor)
	for _, name := range names {
		header := &tar.Header{Typeflag: tar.TypeDir, Name: name}
		content := ""
		if !strings.HasSuffix(name, "/") {
			content = name
			header = &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: int64(len(name))}
		}
		headerErr := entries.WriteHeader(header)
		_, err := entries.Write([]byte(content))
		if err := errors.Join(headerErr, err); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(entries.Close(), compressor.Close()); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

func TestAnArchiveThatIsCutAnywhereIsRefused(t *testing.T) {
	whole := archiveOfNames(t, "./", "./site.yml", "./roles/web/tasks/main.yml")
	if err := Check(whole); err != nil {
		t.Fatal(err)
	}
	for length := range len(whole) {
		if Check(whole[:length]) == nil {
			t.Errorf("the first %d of %d bytes passed", length, len(whole))
		}
	}
	if err := Check(archiveOfNames(t, "../site.yml")); err == nil || !strings.Contains(err.Error(), "outside") {
		t.Errorf("a path outside the project: %v", err)
	}
}

func TestAnArchiveWithoutFilesIsNoProject(t *testing.T) {
	if err := Check(archiveOfNames(t, "./", "./roles/")); err == nil || !strings.Contains(err.Error(), "holds no file") {
		t.Errorf("got %v", err)
	}
}

func TestATopFolderIsFoundAndTakenOff(t *testing.T) {
	for names, want := range map[string]string{
		"site-main/ site-main/site.yml":   "site-main",
		"./ ._site ./site/roles/main.yml": "site",
		"site/site.yml README":            "",
		"one/site.yml two/site.yml":       "",
		"site.yml":                        "",
	} {
		listing, err := List(archiveOfNames(t, strings.Fields(names)...))
		if got := listing.TopFolder(); err != nil || got != want {
			t.Errorf("%s: got %q and %v, want %q", names, got, err, want)
		}
	}
	inner, err := Within(archiveOfNames(t, "top/", "top/site.yml", "top/roles/", "top/roles/a.yml"), "top")
	listing, listErr := List(inner)
	got := slices.Sorted(maps.Keys(listing))
	if err != nil || listErr != nil || !slices.Equal(got, []string{"roles", "roles/a.yml", "site.yml"}) {
		t.Errorf("got %q, %v and %v", got, err, listErr)
	}
}

func FuzzInspectingAnArchive(f *testing.F) {
	f.Add(archiveOfNames(f, "top/", "top/site.yml"))
	f.Fuzz(func(t *testing.T, archive []byte) {
		if Check(archive) != nil {
			return
		}
		listing, err := List(archive)
		if err != nil {
			t.Fatalf("it passed the check, and cannot be listed: %v", err)
		}
		for name := range listing {
			if !listing.MayHold(name) {
				t.Errorf("%q is listed, and not held", name)
			}
		}
	})
}
