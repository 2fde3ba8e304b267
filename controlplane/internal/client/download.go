package client

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"

	"google.golang.org/grpc"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// KeptFile is a regular file or a symbolic link that a rollout wrote.
type KeptFile struct {
	Name string `json:"name"`
	Mode string `json:"mode"`
	Size uint64 `json:"size"`
	Link string `json:"link,omitempty"`
}

// ReadKeptFiles lists the files that a rollout has kept. It also unpacks them in dir, unless that is empty.
func ReadKeptFiles(ctx context.Context, api apiv1.RolloutServiceClient, id, dir string) ([]KeptFile, error) {
	stream, err := api.ReadRolloutFiles(ctx, &apiv1.ReadRolloutFilesRequest{Id: id})
	if err != nil {
		return nil, err
	}
	archive := &chunkReader{stream: stream}
	files, err := readArchive(archive, dir)
	if err == nil {
		// The server's verdict comes after the archive's end.
		_, err = io.Copy(io.Discard, archive)
	}
	if archive.err != nil && !errors.Is(archive.err, io.EOF) {
		return nil, archive.err
	}
	return files, err
}

func readArchive(archive io.Reader, dir string) ([]KeptFile, error) {
	target := &downloadDir{path: dir}
	defer target.close()
	files := []KeptFile{}
	entries := tar.NewReader(archive)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, fmt.Errorf("the archive of the files is broken: %w", err)
		}
		if dir != "" {
			err = target.unpack(header, entries)
		}
		if err != nil {
			return nil, fmt.Errorf("%q cannot be written in %s: %w", header.Name, dir, err)
		}
		if header.Typeflag != tar.TypeDir {
			files = append(files, KeptFile{
				Name: path.Clean(header.Name), Mode: fmt.Sprintf("%04o", permissions(header)),
				Size: uint64(header.Size), Link: header.Linkname,
			})
		}
	}
}

// chunkReader joins the chunks of a stream.
type chunkReader struct {
	stream grpc.ServerStreamingClient[apiv1.ReadRolloutFilesResponse]
	chunk  []byte
	// err is what ended the stream. It is kept so that a status can be shown as the server gave it.
	err error
}

func (c *chunkReader) Read(into []byte) (int, error) {
	for len(c.chunk) == 0 {
		if c.err != nil {
			return 0, c.err
		}
		reply, err := c.stream.Recv()
		c.chunk = reply.GetChunk()
		c.err = err
	}
	n := copy(into, c.chunk)
	c.chunk = c.chunk[n:]
	return n, nil
}
