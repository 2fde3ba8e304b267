package rollout

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// listFiles returns the entries that a query selects, each directory before what it holds.
func (m *Manager) listFiles(ctx context.Context, from string, args ...any) ([]keptFile, error) {
	files, err := store.Select(ctx, m.store.Reader, func(row store.Row) (keptFile, error) {
		kept := keptFile{file: &journalv1.File{}}
		var path string
		var sealed []byte
		if err := row.Scan(&path, &kept.content, &sealed); err != nil {
			return kept, err
		}
		return kept, m.unseal(filePlace(path), sealed, kept.file)
	}, `SELECT path, content, sealed_file FROM `+from, args...)
	slices.SortFunc(files, func(a, b keptFile) int { return bytes.Compare(a.file.GetPath(), b.file.GetPath()) })
	return files, err
}

// readContent hands a file's chunks to take, in their order.
func (m *Manager) readContent(ctx context.Context, id string, kept keptFile, take func([]byte) error) error {
	var read uint64
	for sequence := 0; read < kept.file.GetSize(); sequence++ {
		sealed, err := store.ScanValue[[]byte](m.store.Reader.QueryRowContext(ctx,
			`SELECT sealed_chunk FROM rollout_file_chunks WHERE rollout_id = $1 AND content = $2 AND sequence = $3`, id,
			kept.content, sequence))
		if errors.Is(err, sql.ErrNoRows) {
			return status.Error(codes.Aborted, "the rollout has replaced a file while it was being read; try again")
		}
		if err != nil {
			return err
		}
		chunk, err := m.key.Open(chunkPlace(kept.content, sequence), sealed)
		if err != nil {
			return workerLost{err}
		}
		if err := take(chunk); err != nil {
			return err
		}
		read += uint64(len(chunk))
	}
	return nil
}

// ReadFiles implements the gRPC service.
func (s *session) ReadFiles(request *workerv1.ReadFilesRequest, stream workerv1.WorkerService_ReadFilesServer) error {
	ctx := stream.Context()
	d := s.driver
	inherited := 0
	if request.GetInherited() {
		inherited = 1
	}
	files, err := d.listFiles(ctx, `rollout_files WHERE rollout_id = $1 AND inherited = $2`, d.id, inherited)
	if err != nil {
		return err
	}
	for _, kept := range files {
		if err := stream.Send(&workerv1.ReadFilesResponse{File: kept.file}); err != nil {
			return err
		}
		err := d.readContent(ctx, d.id, kept,
			func(chunk []byte) error { return stream.Send(&workerv1.ReadFilesResponse{Chunk: chunk}) })
		if err != nil {
			return err
		}
	}
	return nil
}

// ReadRolloutFiles implements the gRPC service. The files may hold secrets, so those of a template are only for its
// launchers.
func (s Service) ReadRolloutFiles(
	request *apiv1.ReadRolloutFilesRequest, stream apiv1.RolloutService_ReadRolloutFilesServer,
) error {
	ctx := stream.Context()
	r, err := load(ctx, s.store.Reader, request.GetId())
	if err != nil {
		return err
	}
	ctx = authz.InTeam(ctx, r.Team)
	if r.Launch != nil {
		if err := s.Templates.MayRead(ctx, r.Launch); err != nil {
			return err
		}
	}
	if err := s.trail.Record(ctx, s.store.DB, "rollout.files", r.Id, r.Name); err != nil {
		return err
	}
	files, err := s.listFiles(ctx, visibleFiles, r.Id)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(archiveStream{stream}, projectChunk)
	archive := tar.NewWriter(buffered)
	for _, kept := range files {
		header := headerOf(kept.file)
		if header == nil {
			continue
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		err := s.readContent(ctx, r.Id, kept, func(chunk []byte) error {
			_, err := archive.Write(chunk)
			return err
		})
		if err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), buffered.Flush())
}

// headerOf returns nil for an entry that was deleted.
func headerOf(file *journalv1.File) *tar.Header {
	header := &tar.Header{Name: string(file.GetPath()), Mode: int64(file.GetMode() & 0o777), Format: tar.FormatGNU}
	if nanos := file.GetModifiedNanos(); nanos != 0 {
		header.ModTime = time.Unix(0, nanos)
	}
	switch file.GetKind() {
	case journalv1.FileKind_FILE_KIND_REGULAR:
		header.Typeflag = tar.TypeReg
		header.Size = int64(file.GetSize())
	case journalv1.FileKind_FILE_KIND_DIRECTORY:
		header.Typeflag = tar.TypeDir
	case journalv1.FileKind_FILE_KIND_LINK:
		header.Typeflag = tar.TypeSymlink
		header.Linkname = string(file.GetLinkTarget())
	default:
		return nil
	}
	return header
}

type archiveStream struct {
	stream apiv1.RolloutService_ReadRolloutFilesServer
}

func (a archiveStream) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, projectChunk) {
		if err := a.stream.Send(&apiv1.ReadRolloutFilesResponse{Chunk: bytes.Clone(chunk)}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
