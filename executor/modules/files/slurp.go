package files

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// maxWholeFile is the largest file that a module holds in memory.
const maxWholeFile = 64 << 20

type slurpArgs struct {
	Src string `arg:"src,required,path" alias:"path" doc:"The file to read, of at most 64 MiB."`
}

// Slurp returns the slurp module.
func Slurp() module.Module {
	return module.New("slurp", planSlurp).Documented(module.Doc{
		Summary: "Read a file from a node, as base64.",
		Examples: `- slurp: {src: /etc/machine-id}
  register: machine
- debug: {msg: "{{ machine.content | b64decode | trim }}"}
`,
		Returns: []module.Return{
			{Name: "content", Type: value.TypeText, Doc: "The file's bytes, encoded."},
			{Name: "encoding", Type: value.TypeText, Doc: "Always base64."},
			{Name: "source", Type: value.TypeText, Doc: "The path that was read."},
		},
		ReadOnly: true,
	})
}

func planSlurp(ctx context.Context, node *module.Node, args slurpArgs) (plan module.Plan, err error) {
	if err := module.NotAhead(node); err != nil {
		// Reading a pipe or a device takes from it.
		if info, statErr := os.Stat(args.Src); statErr != nil || !info.Mode().IsRegular() {
			return plan, err
		}
	}
	report := func(content string) module.Plan {
		return plan.Reporting(func(bool) (*value.Map, error) {
			return value.NewMap(3).Set("content", value.Text(base64.StdEncoding.EncodeToString([]byte(content)))).
				Set("source", value.Text(args.Src)).Set("encoding", value.Text("base64")), nil
		})
	}
	switch content, err := readWhole(ctx, args.Src); {
	case errors.Is(err, fs.ErrNotExist):
		return plan, report(
			"").FailsWithout(module.Missing{
			Err: failure("File not found: %s", args.Src), Path: args.Src, What: "file " + args.Src,
		})
	case errors.Is(err, fs.ErrPermission):
		return plan, failure("File is not readable: %s", args.Src)
	case errors.Is(err, syscall.EISDIR):
		return plan, failure("Source is a directory and must be a file: %s", args.Src)
	default:
		return report(content), err
	}
}

// readWhole reads up to the limit, whatever size the file claims: those in /proc claim none.
func readWhole(ctx context.Context, path string) (string, error) {
	// Without O_NONBLOCK, opening a FIFO would wait for ever.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	var content strings.Builder
	size := info.Size()
	if size <= maxWholeFile {
		content.Grow(int(size))
		size, err = io.CopyBuffer(&content, io.LimitReader(file, maxWholeFile+1), make([]byte, min(size+512, 64<<10)))
	}
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case size > maxWholeFile:
		return "", fmt.Errorf("%s is larger than the limit of %d MiB for a file that is read whole", path,
			maxWholeFile>>20)
	}
	return content.String(), err
}
