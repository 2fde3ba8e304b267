package rollout

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

// keptFile is a regular file or a symbolic link that a rollout wrote.
type keptFile struct {
	Name string `json:"name"`
	Mode string `json:"mode"`
	Size uint64 `json:"size"`
	Link string `json:"link,omitempty"`
}

func (r *commands) files() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "files ID",
		Short: "List or download the files that a rollout wrote in its project, such as those of fetch",
		Args:  command.Args(cobra.ExactArgs(1)),
	}
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("to") && dir == "" {
			return command.UsageError(cmd, errors.New("--to needs a directory"))
		}
		return nil
	}
	cmd.RunE = r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, args []string) error {
		files, err := readKeptFiles(ctx, api, args[0], dir)
		if err != nil {
			return err
		}
		return r.showFiles(args[0], dir, files)
	})
	cmd.Flags().StringVar(&dir, "to", "", "download them into this `DIR`, over any files of the same names")
	_ = cmd.MarkFlagDirname("to") // The flag exists.
	return cmd
}

// readKeptFiles also unpacks them, unless dir is empty.
func readKeptFiles(ctx context.Context, api apiv1.RolloutServiceClient, id, dir string) ([]keptFile, error) {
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

func readArchive(archive io.Reader, dir string) ([]keptFile, error) {
	target := &downloadDir{path: dir}
	defer target.close()
	files := []keptFile{}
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
			files = append(files, keptFile{
				Name: path.Clean(header.Name), Mode: fmt.Sprintf("%04o", permissions(header)),
				Size: uint64(header.Size), Link: header.Linkname,
			})
		}
	}
}

func (r *commands) showFiles(id, dir string, files []keptFile) error {
	if r.format.JSON {
		return r.showFilesAsJSON(files)
	}
	if len(files) == 0 {
		_, err := fmt.Fprintf(r.Stdout, "rollout %s has kept no files\n", id)
		return err
	}
	var bytes uint64
	rows := [][]string{{"MODE", "SIZE", "NAME"}}
	for _, file := range files {
		bytes += file.Size
		if file.Link != "" {
			rows = append(rows, []string{"link", "", file.Name + " -> " + file.Link})
		} else {
			rows = append(rows, []string{file.Mode, rolloutview.Size(file.Size), file.Name})
		}
	}
	if dir == "" {
		return remote.WriteTable(r.Stdout, rows)
	}
	_, err := fmt.Fprintf(r.Stdout, "wrote %s, in %s\n", rolloutview.Files(len(files), bytes), dir)
	return err
}

func (r *commands) showFilesAsJSON(files []keptFile) error {
	text, err := json.Marshal(map[string][]keptFile{"files": files})
	if err != nil {
		return err
	}
	listed, err := value.ParseJSON(text)
	if err != nil {
		return err
	}
	return remote.ShowValue(r.Stdout, listed)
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
