package files

import (
	"bytes"
	"context"
	"io"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/module/fragment"
	"github.com/musterfleet/muster/proto/value"
)

type fragmentArgs = fragment.Args

type assembleArgs struct {
	Src       string `arg:"src,required,path" doc:"The directory of fragments. Directories in it are left out."`
	Dest      string `arg:"dest,required,path" doc:"The file to write, of at most 64 MiB."`
	RemoteSrc bool   `arg:"remote_src" default:"true" doc:"Look for src on the node, not under files/ on the control plane."`
	Decrypt   bool   `arg:"decrypt" default:"true" doc:"Decrypt fragments on the control plane that are encrypted with Vault."`
	fragmentArgs
	replace.Options
	fsattr.Args
}

// Assemble returns the node's half of assemble. The action joins fragments that are on the control plane.
func Assemble() module.Module {
	return module.New("assemble", planAssemble).Documented(module.Doc{
		Summary: "Join the files of a directory into one, in the order of their names.",
		Examples: `- assemble: {src: /etc/app/conf.d, dest: /etc/app/app.conf, regexp: '\.conf$'}
`,
		Returns: attributeReturns(
			module.Return{Name: "dest", Type: value.TypeText, Doc: "The file."},
			module.Return{Name: "checksum", Type: value.TypeText, Doc: "The SHA-1 of its content. md5sum has the MD5."},
			module.Return{
				Name: "backup_file",
				Type: value.TypeText,
				Doc:  "Where the old content was saved, if it was.",
			},
		),
	})
}

func planAssemble(ctx context.Context, node *module.Node, args assembleArgs) (plan module.Plan, err error) {
	switch info, err := fsattr.ObserveTarget(args.Src); {
	case err != nil:
		return plan, err
	case !info.Exists():
		return plan, module.Change("assemble %s from %s", args.Dest, args.Src).On(args.Dest).
			FailsWithout(module.Missing{
				Err: failure("Source (%s) does not exist", args.Src), Path: args.Src, What: "directory " + args.Src,
			})
	case info.State() != fsattr.Directory:
		return plan, failure("Source (%s) is not a directory", args.Src)
	}
	joined, err := args.Join(args.Src, func(path string) ([]byte, error) {
		text, err := readWhole(ctx, path)
		return []byte(text), err
	})
	if err != nil {
		return plan, err
	}
	t := &copyTask{
		node: node,
		copyArgs: copyArgs{
			Src:       args.Src,
			Dest:      args.Dest,
			Force:     true,
			RemoteSrc: true,
			Options:   args.Options,
			Args:      args.Args,
		},
	}
	plan, err = t.planFile(
		ctx,
		source{size: int64(len(joined)), inline: joined, copyTo: func(_ context.Context, w io.Writer) error {
			_, err := io.Copy(w, bytes.NewReader(joined))
			return err
		}},
		"",
	)
	return plan.Returning(value.NewMap(1).Set("msg", value.Text("OK"))), err
}
