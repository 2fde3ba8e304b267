package client

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func fileEntry(name string, mode int64) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len("new"))}
}

func dirEntry(name string, mode int64) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode}
}

func linkEntry(name, target string) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}
}

// archiveOf fills each file with "new".
func archiveOf(t *testing.T, entries ...*tar.Header) []byte {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, header := range entries {
		mustSucceed(t, w.WriteHeader(header))
		_, err := w.Write([]byte("new")[:header.Size])
		mustSucceed(t, err)
	}
	mustSucceed(t, w.Close())
	return archive.Bytes()
}

// fakeDownload is both the server and its stream. It gives its chunks, and then end or else a clean end.
type fakeDownload struct {
	apiv1.RolloutServiceClient
	grpc.ClientStream
	chunks [][]byte
	end    error
}

func (f *fakeDownload) ReadRolloutFiles(
	context.Context, *apiv1.ReadRolloutFilesRequest, ...grpc.CallOption,
) (grpc.ServerStreamingClient[apiv1.ReadRolloutFilesResponse], error) {
	return f, nil
}

func (f *fakeDownload) Recv() (*apiv1.ReadRolloutFilesResponse, error) {
	if len(f.chunks) == 0 {
		return nil, cmp.Or(f.end, io.EOF)
	}
	chunk := f.chunks[0]
	f.chunks = f.chunks[1:]
	return &apiv1.ReadRolloutFilesResponse{Chunk: chunk}, nil
}

func download(t *testing.T, dir string, archive []byte, end error) ([]KeptFile, error) {
	api := &fakeDownload{chunks: slices.Collect(slices.Chunk(archive, 100)), end: end}
	return ReadKeptFiles(t.Context(), api, "r1", dir)
}

// treeOf lists what is under dir, but for the directories themselves.
func treeOf(t *testing.T, dir string) string {
	t.Helper()
	var found []string
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if entry.Type() == fs.ModeSymlink {
			found = append(found, name+"@")
			return nil
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		found = append(found, name+"="+string(content))
		return err
	})
	mustSucceed(t, err)
	return strings.Join(found, " ")
}

func dirHolding(t *testing.T, names ...string) string {
	t.Helper()
	files := fstest.MapFS{}
	for _, name := range names {
		files[name] = &fstest.MapFile{Data: []byte("old")}
	}
	dir := t.TempDir()
	mustSucceed(t, os.CopyFS(dir, files))
	return dir
}

func TestFilesAreDownloadedWithTheirModes(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "dir")
	archive := archiveOf(t,
		dirEntry("./", 0o777), dirEntry("a/", 0o2550), fileEntry("a/run", 0o6755), fileEntry("b/c/key", 0o400),
		linkEntry("last", "a/run"))
	for range 2 { // The second finds the files of the first.
		files, err := download(t, dir, archive, nil)
		mustSucceed(t, err)
		wantText(t, fmt.Sprint(files), "[{a/run 0755 3 } {b/c/key 0400 3 } {last 0777 0 a/run}]")
	}
	wantText(t, treeOf(t, dir), "a/run=new b/c/key=new last@")
	modes := map[string]string{".": "drwx------", "a": "drwxr-x---", "a/run": "-rwxr-xr-x", "b/c/key": "-r--------"}
	for name, want := range modes {
		info, err := os.Stat(filepath.Join(dir, name))
		mustSucceed(t, err)
		wantText(t, info.Mode().String(), want)
	}
}

func TestFilesAreListed(t *testing.T) {
	files, err := download(t, "", archiveOf(t, dirEntry("a", 0o755), fileEntry("a/b\x1b", 0o640), linkEntry("c", "a")),
		nil)
	mustSucceed(t, err)
	wantText(t, fmt.Sprintf("%+v", files), "[{Name:a/b\x1b Mode:0640 Size:3 Link:} {Name:c Mode:0777 Size:0 Link:a}]")
}

func TestNoFilesMakeNoDirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	for _, archive := range [][]byte{nil, archiveOf(t)} {
		files, err := download(t, dir, archive, nil)
		mustSucceed(t, err)
		wantText(t, fmt.Sprintf("%#v", files), "[]client.KeptFile{}") // Not nil, which JSON would show as null.
	}
	if exists(dir) {
		t.Error("the directory was made")
	}
}

func TestNothingIsWrittenOutsideTheDirectoryOrOverATree(t *testing.T) {
	top := dirHolding(t, "beside/file", "to/tree/file")
	beside := filepath.Join(top, "beside")
	for name, entries := range map[string][]*tar.Header{
		"a parent":             {fileEntry("../beside/file", 0o644)},
		"an absolute name":     {fileEntry(beside+"/file", 0o644)},
		"a relative link":      {linkEntry("link", "../beside"), fileEntry("link/file", 0o644)},
		"an absolute link":     {linkEntry("link", beside), fileEntry("link/new/file", 0o644)},
		"a directory's mode":   {linkEntry("link", beside), dirEntry("link", 0o777)},
		"a hard link":          {{Typeflag: tar.TypeLink, Name: "hard", Linkname: "../beside/file"}},
		"a pipe":               {{Typeflag: tar.TypeFifo, Name: "pipe"}},
		"a file over a tree":   {fileEntry("tree", 0o644)},
		"a link over a tree":   {linkEntry("tree", "elsewhere")},
		"a file over the root": {fileEntry(".", 0o644)},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := download(t, top+"/to", archiveOf(t, entries...), nil)
			wantParts(t, fmt.Sprint(err), "cannot be written")
			wantText(t, strings.Replace(treeOf(t, top), " to/link@", "", 1), "beside/file=old to/tree/file=old")
		})
	}
}

func TestAFileReplacesALinkOfItsName(t *testing.T) {
	top := dirHolding(t, "beside")
	_, err := download(t, top+"/to", archiveOf(t, linkEntry("file", "../beside"), fileEntry("file", 0o644)), nil)
	mustSucceed(t, err)
	wantText(t, treeOf(t, top), "beside=old to/file=new")
}

func TestABrokenStreamLeavesNoHalfFile(t *testing.T) {
	archive := archiveOf(t, fileEntry("a", 0o644), fileEntry("b", 0o644))
	const withinB = 3*512 + 1
	lost := status.Error(codes.Unavailable, "the server has gone")
	for _, c := range []struct {
		length     int
		end        error
		says, left string
	}{
		{withinB, nil, "unexpected EOF", "a=new b=old"},
		{withinB, lost, lost.Error(), "a=new b=old"},
		{2 * 512, lost, lost.Error(), "a=new b=old"},
		{len(archive), lost, lost.Error(), "a=new b=new"},
	} {
		dir := dirHolding(t, "b")
		_, err := download(t, dir, archive[:c.length], c.end)
		wantParts(t, fmt.Sprint(err), c.says)
		wantText(t, treeOf(t, dir), c.left)
	}
}
