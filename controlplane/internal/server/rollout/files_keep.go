package rollout

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/workspace"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// The limits of one commit of files.
const (
	mostFileBytes = 8 << 20
	mostFileRows  = 1000
)

// visibleFiles selects, of the rollout $1, the entries that no newer one has replaced.
const visibleFiles = `rollout_files f WHERE f.rollout_id = $1 AND (f.inherited = 0 OR NOT EXISTS (
	SELECT 1 FROM rollout_files newer WHERE newer.rollout_id = $1 AND newer.inherited = 0 AND newer.path = f.path))`

// A retry copies rows as they are, so these places do not name the rollout.
func filePlace(path string) string { return "the kept file " + path }

func chunkPlace(content string, sequence int) string {
	return fmt.Sprintf("chunk %d of the kept content %s", sequence, content)
}

// fileWriter stores a stream of entries. An entry's row follows its chunks, so none is ever kept in part.
type fileWriter struct {
	driver *driver
	// room is how much more may come. It only bounds a worker that is not sound: the limit itself is the worker's to
	// apply.
	room int64

	current *keptFile
	chunks  []keptChunk
	files   []*keptFile
	size    int
}

type keptFile struct {
	file    *journalv1.File
	content string
	chunks  int
}

type keptChunk struct {
	content  string
	sequence int
	sealed   []byte
}

// KeepFiles implements the gRPC service.
func (s *session) KeepFiles(stream workerv1.WorkerService_KeepFilesServer) error {
	s.keeping.Lock()
	defer s.keeping.Unlock()
	ctx := stream.Context()
	w := &fileWriter{driver: s.driver, room: workspace.MaxBytes}
	err := w.receive(ctx, stream)
	if errors.Is(err, workspace.ErrTooLarge) {
		return stream.SendAndClose(&workerv1.KeepFilesResponse{Refusal: err.Error()})
	}
	if err != nil {
		return err
	}
	return stream.SendAndClose(&workerv1.KeepFilesResponse{})
}

func (w *fileWriter) receive(ctx context.Context, stream workerv1.WorkerService_KeepFilesServer) error {
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			w.endFile()
			return w.commit(ctx)
		}
		if err != nil {
			return err
		}
		if err := w.add(request); err != nil {
			return err
		}
		if w.size >= mostFileBytes || len(w.chunks)+len(w.files) >= mostFileRows {
			if err := w.commit(ctx); err != nil {
				return err
			}
		}
	}
}

func (w *fileWriter) add(request *workerv1.KeepFilesRequest) error {
	if file := request.GetFile(); file != nil {
		if !filepath.IsLocal(string(file.GetPath())) {
			return errOutOfTurn
		}
		w.endFile()
		file.Size = 0
		w.current = &keptFile{file: file, content: rand.Text()}
	}
	chunk := request.GetChunk()
	if len(chunk) == 0 {
		return nil
	}
	if w.current == nil || w.current.file.GetKind() != journalv1.FileKind_FILE_KIND_REGULAR {
		return errOutOfTurn
	}
	w.room -= int64(len(chunk))
	if w.room < 0 {
		return workspace.ErrTooLarge
	}
	content := w.current.content
	sequence := w.current.chunks
	w.chunks = append(w.chunks, keptChunk{content, sequence, w.driver.key.Seal(chunkPlace(content, sequence), chunk)})
	w.current.chunks++
	w.current.file.Size += uint64(len(chunk))
	w.size += len(chunk)
	return nil
}

func (w *fileWriter) endFile() {
	if w.current != nil {
		w.files = append(w.files, w.current)
		w.current = nil
	}
}

func (w *fileWriter) commit(ctx context.Context) error {
	d := w.driver
	err := d.persist(ctx, func(bool) error {
		return d.advance(ctx, func(tx *sql.Tx, r progress) error { return w.insert(ctx, tx, r) })
	})
	w.chunks = nil
	w.files = nil
	w.size = 0
	return err
}

func (w *fileWriter) insert(ctx context.Context, tx *sql.Tx, r progress) error {
	d := w.driver
	err := d.store.InsertEach(ctx, tx, `rollout_file_chunks (rollout_id, content, sequence, sealed_chunk)`,
		`ON CONFLICT DO NOTHING`, len(w.chunks),
		func(i int) []any { return []any{d.id, w.chunks[i].content, w.chunks[i].sequence, w.chunks[i].sealed} })
	if err != nil || len(w.files) == 0 {
		return err
	}
	for _, kept := range w.files {
		if err := w.insertFile(ctx, tx, kept); err != nil {
			return err
		}
	}
	var entries int
	err = tx.QueryRowContext(ctx, `
		SELECT count(*), count(CASE WHEN kind = $2 THEN 1 END), CAST(coalesce(sum(size), 0) AS BIGINT) FROM `+
		visibleFiles,
		d.id, int(journalv1.FileKind_FILE_KIND_REGULAR)).Scan(&entries, &r.KeptFiles, &r.KeptBytes)
	// A retry may add as much again to what it has inherited, and entries that were deleted have rows too.
	if err == nil && (r.KeptBytes > 3*workspace.MaxBytes || entries > 5*workspace.MaxEntries) {
		return workspace.ErrTooLarge
	}
	return err
}

func (w *fileWriter) insertFile(ctx context.Context, tx *sql.Tx, kept *keptFile) error {
	d := w.driver
	path := d.key.Digest(kept.file.GetPath())
	sealed, err := d.sealed(filePlace(path), kept.file)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `
		DELETE FROM rollout_file_chunks WHERE rollout_id = $1 AND content <> $3
		AND content = (SELECT content FROM rollout_files WHERE rollout_id = $1 AND inherited = 0 AND path = $2)`, d.id,
		path, kept.content)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO rollout_files (rollout_id, inherited, path, kind, size, content, sealed_file)
		VALUES ($1, 0, $2, $3, $4, $5, $6)
		ON CONFLICT (rollout_id, inherited, path) DO UPDATE
		SET kind = excluded.kind, size = excluded.size, content = excluded.content, sealed_file = excluded.sealed_file`,
		d.id, path, int(kept.file.GetKind()), int64(kept.file.GetSize()), kept.content, sealed)
	return err
}

// dropLooseChunks deletes what an earlier worker left of a file that it did not finish sending.
func (d *driver) dropLooseChunks(ctx context.Context) error {
	return d.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `
			DELETE FROM rollout_file_chunks WHERE rollout_id = $1
			AND content NOT IN (SELECT content FROM rollout_files WHERE rollout_id = $1)`, d.id)
		return err
	})
}

// inheritFiles gives a retry the files of the rollout that it retries.
func inheritFiles(ctx context.Context, tx *sql.Tx, from, to string) error {
	_, err := tx.ExecContext(ctx, `
		INSERT INTO rollout_files (rollout_id, inherited, path, kind, size, content, sealed_file)
		SELECT CAST($2 AS TEXT), 1, path, kind, size, content, sealed_file FROM `+visibleFiles, from, to)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO rollout_file_chunks (rollout_id, content, sequence, sealed_chunk)
		SELECT CAST($2 AS TEXT), content, sequence, sealed_chunk FROM rollout_file_chunks
		WHERE rollout_id = $1 AND content IN (SELECT content FROM rollout_files WHERE rollout_id = $2)`, from, to)
	return err
}
