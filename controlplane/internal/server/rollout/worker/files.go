package worker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/workspace"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

const (
	// HomeDir is the home, within the project, of a user who has none, so that what a run writes to ~ is kept too.
	HomeDir   = ".muster-home"
	fileChunk = 1 << 20
)

// files is the project's directory, and keeps what the run writes there on the server.
type files struct {
	server     *server
	assignment *workerv1.GetAssignmentResponse
	dir        string

	// asked counts the calls of keep. One look at the directory serves all that came before it.
	asked     atomic.Uint64
	mu        sync.Mutex
	served    uint64
	lastErr   error
	workspace *workspace.Workspace
}

// isCache reports whether a directory holds only what can be made again.
func isCache(path string) bool {
	return path == installedDir || path == HomeDir+"/.cache" || path == HomeDir+"/.ansible" ||
		filepath.Base(path) == "__pycache__"
}

// openFiles makes the directory what it was when the run began, wherever it has run since.
func openFiles(server *server, assignment *workerv1.GetAssignmentResponse) (*files, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	f := &files{server: server, assignment: assignment, dir: dir}
	if err := workspace.Clear(dir, installedDir); err != nil {
		return nil, err
	}
	if err := f.unpack(); err != nil {
		return nil, err
	}
	if err := f.restore(true, func(*journalv1.File) {}); err != nil {
		return nil, err
	}
	f.workspace, err = workspace.Open(dir, isCache)
	if err != nil {
		return nil, err
	}
	return f, f.layPasswords()
}

func (f *files) unpack() error {
	var archive bytes.Buffer
	chunks := must(f.server.client.ReadProject(context.Background(), &workerv1.ReadProjectRequest{}))
	for reply := receive(chunks); reply != nil; reply = receive(chunks) {
		archive.Write(reply.GetChunk())
	}
	if err := snapshot.Unpack(&archive, f.dir); err != nil {
		return err
	}
	if home := filepath.Join(f.dir, HomeDir); os.Getenv("HOME") == home {
		return os.MkdirAll(home, 0o700)
	}
	return nil
}

// restoreOwn lays down what earlier workers of this rollout have written.
func (f *files) restoreOwn() error { return f.restore(false, f.workspace.Restored) }

func (f *files) restore(inherited bool, restored func(*journalv1.File)) error {
	stream := must(f.server.client.ReadFiles(context.Background(), &workerv1.ReadFilesRequest{Inherited: inherited}))
	content := &fileContent{stream: stream, next: receive(stream)}
	for content.next != nil {
		file := content.begin()
		if err := workspace.Restore(f.dir, file, content); err != nil {
			return fmt.Errorf("a file that the run had written cannot be put back: %w", err)
		}
		restored(file)
	}
	return nil
}

// fileContent reads the content of one entry of a stream after another.
type fileContent struct {
	stream grpc.ServerStreamingClient[workerv1.ReadFilesResponse]
	next   *workerv1.ReadFilesResponse
	rest   []byte
}

func (c *fileContent) begin() *journalv1.File {
	file := c.next.GetFile()
	c.advance()
	return file
}

func (c *fileContent) advance() {
	c.rest = c.next.GetChunk()
	c.next = receive(c.stream)
}

func (c *fileContent) Read(into []byte) (int, error) {
	for len(c.rest) == 0 {
		if c.next == nil || c.next.GetFile() != nil {
			return 0, io.EOF
		}
		c.advance()
	}
	n := copy(into, c.rest)
	c.rest = c.rest[n:]
	return n, nil
}

// keep returns once the server has all that was written before the call.
func (f *files) keep() error {
	mine := f.asked.Add(1)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.served < mine {
		f.served = f.asked.Load()
		f.lastErr = f.sendChanges()
	}
	return f.lastErr
}

func (f *files) sendChanges() error {
	changes, err := f.workspace.Changes()
	if err != nil || changes.Empty() {
		return err
	}
	// A file that cannot be read to its end must not be kept, so the stream is then cut and not closed.
	ctx, cut := context.WithCancel(context.Background())
	defer cut()
	stream := must(f.server.client.KeepFiles(ctx))
	err = changes.Each(func(file *journalv1.File, content io.Reader) error { return sendFile(stream, file, content) })
	if err != nil && !errors.Is(err, io.EOF) { // At EOF the server has answered early.
		return err
	}
	if refusal := must(stream.CloseAndRecv()).GetRefusal(); refusal != "" {
		return errors.New(refusal)
	}
	changes.Kept()
	return nil
}

func sendFile(stream workerv1.WorkerService_KeepFilesClient, file *journalv1.File, content io.Reader) error {
	if err := stream.Send(&workerv1.KeepFilesRequest{File: file}); err != nil || content == nil {
		return err
	}
	for {
		chunk, err := io.ReadAll(io.LimitReader(content, fileChunk))
		if err != nil || len(chunk) == 0 {
			return err
		}
		if err := stream.Send(&workerv1.KeepFilesRequest{Chunk: chunk}); err != nil {
			return err
		}
	}
}
