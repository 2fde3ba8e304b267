package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/musterfleet/muster/executor/modules/internal/checksum"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// fetchPiece is how much of a file one call returns.
const fetchPiece = 4 << 20

type fetchArgs struct {
	Src    string `arg:"src,required,path" doc:"The file on the node."`
	Known  string `arg:"_known" doc:"The SHA-1 of the copy that the control plane has. If it is the file's, no data is returned."`
	Offset *int64 `arg:"_offset" doc:"Where the piece starts. Without it, the first piece comes with the checksum and the size."`
}

// Fetch returns the node's half of fetch, which reads a file piece by piece.
func Fetch() module.Module {
	return module.New("fetch", planFetch).Documented(module.Doc{
		Summary: "Copy a file from a node to the control plane.",
		Examples: `- name: Collect the logs, as logs/HOST/var/log/app.log
  fetch: {src: /var/log/app.log, dest: logs}
`,
		Returns: []module.Return{
			{Name: "dest", Type: value.TypeText, Doc: "The path of the copy."},
			{Name: "file", Type: value.TypeText, Doc: "The path on the node."},
			{Name: "checksum", Type: value.TypeText, Doc: "The SHA-1 of the copy. md5sum has its MD5."},
			{Name: "remote_checksum", Type: value.TypeText, Doc: "The SHA-1 on the node, when the file was copied."},
		},
		ReadOnly: true,
	})
}

func planFetch(ctx context.Context, _ *module.Node, args fetchArgs) (plan module.Plan, err error) {
	values := value.NewMap(4).Set("file", value.Text(args.Src))
	switch info, err := os.Stat(args.Src); {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return plan, failure("the remote file does not exist, not transferring: %s", args.Src)
	case err != nil:
		return plan, err
	case info.IsDir():
		return plan, failure("remote file is a directory, fetch cannot work on directories: %s", args.Src)
	case !info.Mode().IsRegular():
		return plan, failure("%s is not a regular file", args.Src)
	}
	if args.Offset != nil {
		data, err := readPiece(args.Src, *args.Offset)
		return plan.Returning(values.Set("data", value.Bytes(data))), err
	}
	// One pass gives both, so they agree even for a file in /proc.
	var first firstPiece
	sum, err := checksum.Of(ctx, "sha1", func(ctx context.Context, w io.Writer) error {
		return replace.From(args.Src)(ctx, io.MultiWriter(w, &first))
	})
	if sum != args.Known {
		values.Set("data", value.Bytes(first.data))
	}
	return plan.Returning(values.Set("checksum", value.Text(sum)).Set("size", value.Int(first.total))), err
}

func readPiece(path string, offset int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, offset, fetchPiece))
}

type firstPiece struct {
	data  []byte
	total int64
}

func (p *firstPiece) Write(data []byte) (int, error) {
	p.data = append(p.data, data[:min(len(data), fetchPiece-len(p.data))]...)
	p.total += int64(len(data))
	return len(data), nil
}
