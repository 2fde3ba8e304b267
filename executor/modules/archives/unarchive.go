// Package archives holds the unarchive module, which needs no tar or unzip on the node.
package archives

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/scratch"
	"github.com/musterfleet/muster/executor/modules/internal/web"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type unarchiveArgs struct {
	Src           string   `arg:"src,required,path" doc:"The archive: zip, or tar with gzip, bzip2, xz, zstd or no compression. With remote_src it may be a URL."`
	Dest          string   `arg:"dest,required,path" doc:"The directory to unpack into, which must exist. Nothing is written outside it."`
	RemoteSrc     bool     `arg:"remote_src" exclusive:"place" doc:"Look for src on the node, not under files/ on the control plane."`
	Copy          bool     `arg:"copy" exclusive:"place" doc:"The opposite of remote_src, as older roles write it."`
	Creates       string   `arg:"creates,path" doc:"A path. When it exists, the task is skipped."`
	Decrypt       bool     `arg:"decrypt" default:"true" doc:"Decrypt a src that is encrypted with Vault."`
	Include       []string `arg:"include" doc:"Unpack only these members, and what is beneath them."`
	Exclude       []string `arg:"exclude" doc:"Shell patterns of members to leave out."`
	KeepNewer     bool     `arg:"keep_newer" default:"false" doc:"Keep the files that are newer than their members."`
	ListFiles     bool     `arg:"list_files" default:"false" doc:"Return the names of the members."`
	ExtraOpts     []string `arg:"extra_opts" doc:"Options as tar or unzip take them, such as --strip-components=1, --transform, --exclude, --no-same-owner and -j. An unknown one is an error."`
	ValidateCerts bool     `arg:"validate_certs" default:"true" doc:"Check the certificate of the server that a URL names."`
	IOBufferSize  int      `arg:"io_buffer_size" default:"65536" doc:"How many bytes are compared at a time."`
	fsattr.Args
}

// Unarchive returns the node's half of unarchive. The action sends a local src as the call's content.
func Unarchive() module.Module {
	return module.New("unarchive", planUnarchive).Documented(module.Doc{
		Summary: "Unpack the members of an archive that differ from what is on the node. Mode, owner and group apply to all of them.",
		Examples: `- name: Install the release
  unarchive: {src: app-1.4.tar.gz, dest: /opt/app, owner: app, extra_opts: [--strip-components=1]}
`,
		Returns: []module.Return{
			{
				Name: "dest",
				Type: value.TypeText,
				Doc:  "The directory, with its mode, owner, group, uid, gid, size and state beside it.",
			},
			{Name: "src", Type: value.TypeText, Doc: "The archive."},
			{Name: "handler", Type: value.TypeText, Doc: "The kind of archive, such as TgzArchive or ZipArchive."},
			{Name: "files", Type: value.TypeList, Doc: "The names of the members, with list_files."},
		},
	})
}

func planUnarchive(ctx context.Context, node *module.Node, args unarchiveArgs) (plan module.Plan, err error) {
	u := &unpacking{umask: fsattr.Umask(), buffer: make([]byte, 2*min(max(args.IOBufferSize, 512), 1<<20))}
	u.options, err = parseOptions(args)
	if err != nil {
		return plan, err
	}
	u.wanted, err = args.Resolve(ctx, node)
	if err != nil {
		return plan, err
	}
	if err := node.Lock(ctx, args.Dest); err != nil {
		return plan, err
	}
	src := web.Redact(args.Src)
	change := module.Change("unpack %s into %s", src, args.Dest).On(args.Dest)
	if dest, err := fsattr.ObserveTarget(args.Dest); err != nil {
		return plan, err
	} else if dest.State() != fsattr.Directory {
		return plan, change.FailsWithout(module.Missing{
			Err:  fmt.Errorf("dest '%s' must be an existing dir", args.Dest),
			Path: args.Dest,
			What: "directory " + args.Dest,
		})
	}
	u.dest, err = filepath.Abs(args.Dest)
	if err == nil {
		u.dest, err = filepath.EvalSymlinks(u.dest)
	}
	if err != nil {
		return plan, err
	}
	data, err := args.open(ctx, node, change)
	if err != nil {
		return plan, err
	}
	u.archive = identify(data)
	u.owners = owners{node, map[string]int{}}
	if err := u.survey(ctx); err != nil {
		return plan, fmt.Errorf("cannot unpack %s: %w", src, err)
	}
	if stale := u.differences(); stale != nil {
		plan = change.By(func(ctx context.Context) error {
			if err := u.extract(ctx); err != nil {
				return &module.Failure{
					Message: fmt.Sprintf("failed to unpack %s to %s: %v", src, args.Dest, err),
					Changed: true,
				}
			}
			return nil
		}).Showing(func() module.Diff {
			return module.Diff{BeforeHeader: args.Dest, AfterHeader: args.Dest, After: stale}
		})
	}
	return u.wanted.Require(plan.Reporting(func(applied bool) (*value.Map, error) {
		values := value.NewMap(12).
			Set("dest", value.Text(args.Dest)).
			Set("src", value.Text(src)).
			Set("handler", value.Text(u.archive.handler))
		if applied && plan.Changes() { // Ansible says here how tar or unzip fared.
			values.Set("extract_results", value.NewMap(4).Set("cmd", value.List{}).Set("rc", value.Int(0)).
				Set("out", value.Text("")).Set("err", value.Text("")))
		}
		if args.ListFiles {
			values.Set("files", value.Texts(u.listing))
		}
		return fsattr.Describe(ctx, node, args.Dest, values), nil
	}), true)
}

func (a unarchiveArgs) open(ctx context.Context, node *module.Node, change module.Plan) (*io.SectionReader, error) {
	temp, _ := node.LookupEnv("TMPDIR")
	if content := node.Content(); content != nil {
		return scratch.Hold(ctx, temp, content.CopyTo)
	}
	switch info, err := fsattr.ObserveTarget(a.Src); {
	case !info.Exists() && strings.Contains(a.Src, "://"):
		request := web.NewRequest(a.Src, a.ValidateCerts)
		return scratch.Hold(ctx, temp,
			func(ctx context.Context, w io.Writer) error { return request.CopyTo(ctx, node, w) })
	case err != nil:
		return nil, err
	case !info.Exists():
		fault := &module.Failure{Message: fmt.Sprintf("Source '%s' does not exist", a.Src)}
		return nil, change.FailsWithout(module.Missing{Err: fault, Path: a.Src, What: "file " + a.Src})
	case !info.Is(syscall.S_IFREG):
		return nil, fmt.Errorf("%s is not a regular file", a.Src)
	}
	return scratch.Open(ctx, a.Src)
}
