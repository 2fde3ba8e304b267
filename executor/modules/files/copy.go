package files

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type copyArgs struct {
	Src           string      `arg:"src,path" exclusive:"source" doc:"The file or directory to copy. A directory that ends in / stands for its contents."`
	Content       value.Value `arg:"content" exclusive:"source" doc:"The text to write, instead of a src. A list or a map is written as JSON."`
	Dest          string      `arg:"dest,required,path" doc:"Where it goes. One that ends in / is a directory, and is created if need be."`
	Force         bool        `arg:"force" default:"true" doc:"Replace a file whose content differs. When false, an existing dest is left alone."`
	Follow        bool        `arg:"follow" default:"false" doc:"Write to what a link at dest points to, instead of replacing the link."`
	LocalFollow   *bool       `arg:"local_follow" doc:"Copy what the links in a source tree point to, instead of the links."`
	Decrypt       bool        `arg:"decrypt" default:"true" doc:"Decrypt a src that is encrypted with Vault."`
	DirectoryMode fsattr.Mode `arg:"directory_mode" doc:"The mode of directories that are created. Existing ones keep theirs."`
	Checksum      string      `arg:"checksum" doc:"The SHA-1 that the content must have."`
	RemoteSrc     bool        `arg:"remote_src" default:"false" doc:"Look for src on the node, not on the control plane."`
	replace.Options
	fsattr.Args
	OriginalBasename string `arg:"_original_basename" doc:"The name to use inside dest when that is a directory."`
}

// Copy returns the node's half of copy and template. The action that calls it
// turns content or a local src into the call's content.
func Copy() module.Module {
	return module.New("copy", planCopy).Documented(module.Doc{
		Summary: "Put a file, a tree or a piece of text on a node. Mode may also be preserve, for that of the source.",
		Examples: `- name: Install the sudo rules, if sudo accepts them
  copy: {src: sudoers, dest: /etc/sudoers.d/app, mode: "0440", validate: visudo -cf %s}
- name: Write the banner
  copy: {content: "Managed by muster\n", dest: /etc/motd}
`,
		Returns: attributeReturns(
			module.Return{Name: "dest", Type: value.TypeText, Doc: "The path of the copy."},
			module.Return{Name: "src", Type: value.TypeText, Doc: "The source, with remote_src."},
			module.Return{Name: "checksum", Type: value.TypeText, Doc: "The SHA-1 of the content."},
			module.Return{
				Name: "md5sum",
				Type: value.TypeText,
				Doc:  "The MD5 of the content, when it was written or is a remote_src.",
			},
			module.Return{
				Name: "backup_file",
				Type: value.TypeText,
				Doc:  "Where the old content was saved, if it was.",
			},
		),
	})
}

// copyTask is one call of the copy module.
type copyTask struct {
	copyArgs
	node   *module.Node
	wanted fsattr.Wanted
}

func planCopy(ctx context.Context, node *module.Node, args copyArgs) (module.Plan, error) {
	t := &copyTask{copyArgs: args, node: node}
	switch content := node.Content(); {
	case args.Content != nil:
		return module.Plan{}, errors.New(
			"content is for the copy action, which sends it as the call's content; the module on the node does not take it")
	case args.Dest == "":
		return module.Plan{}, errors.New("dest is empty; a variable in it may have no value")
	case args.OriginalBasename != "" && !filepath.IsLocal(args.OriginalBasename):
		return module.Plan{}, fmt.Errorf("the name %q leads outside dest", args.OriginalBasename)
	case content != nil:
		return t.planFile(ctx, sentSource(content), args.OriginalBasename)
	case !args.RemoteSrc || args.Src == "":
		return module.Plan{}, errors.New("src (or content) is required")
	}
	info, err := fsattr.ObserveTarget(args.Src)
	if err != nil {
		return module.Plan{}, err
	}
	if args.Mode.Preserve {
		t.Mode = fsattr.Exactly(info.Perm())
	}
	switch {
	case !info.Exists():
		return module.Plan{}, module.Change("copy %s to %s", args.Src, args.Dest).On(args.Dest).
			FailsWithout(module.Missing{
				Err: failure("Source %s not found", args.Src), Path: args.Src, What: "file " + args.Src,
			})
	case info.State() == fsattr.Directory:
		return t.planTree(ctx, info)
	case !info.Is(syscall.S_IFREG):
		return module.Plan{}, failure("Source %s is neither a regular file nor a directory", args.Src)
	case syscall.Access(info.Path, readable) != nil:
		return module.Plan{}, failure("Source %s not readable", args.Src)
	}
	return t.planFile(ctx, localSource(info), filepath.Base(args.Src))
}

// locate returns the file to write, and whether the directories that lead to it are ours to make.
func (t *copyTask) locate(name string) (path string, makeParents bool, err error) {
	if !strings.HasSuffix(t.Dest, "/") {
		if info, _ := fsattr.ObserveTarget(t.Dest); info.State() != fsattr.Directory {
			return t.Dest, false, nil
		}
	}
	if name == "" {
		return "", false, errors.New("can not use content with a dir as dest")
	}
	return inside(t.Dest, name), true, nil
}

func (t *copyTask) planFile(ctx context.Context, src source, name string) (plan module.Plan, err error) {
	path, makeParents, err := t.locate(name)
	if err != nil {
		return plan, err
	}
	if err := t.node.Lock(ctx, path); err != nil {
		return plan, err
	}
	old, err := t.observeDest(path)
	if err != nil {
		return plan, err
	}
	if old.Exists() && !t.Force {
		return plan.Returning(t.identify(path)), nil
	}
	t.wanted, err = t.Resolve(ctx, t.node)
	if err != nil {
		return plan, err
	}
	same, err := src.matches(ctx, old)
	if err != nil {
		return plan, err
	}
	file := &replace.File{Options: t.Options, Old: old, Wanted: t.wanted, Fill: t.verified(src)}
	plan, err = t.planContent(ctx, file, src, same)
	if err != nil {
		return plan, err
	}
	plan = plan.Reporting(func(applied bool) (*value.Map, error) { return t.report(ctx, file, src, same, applied) })
	switch {
	case old.Exists():
	case makeParents:
		parents, err := planDirectories(replace.Parent(old.Path), t.directories())
		plan = parents.And(plan)
		if err != nil {
			return plan, err
		}
	default:
		fail := func(dir string) error { return failure("Destination directory %s does not exist", dir) }
		if err := requireParent(plan, old.Path, fail); err != nil {
			return plan, err
		}
	}
	return t.wanted.Require(plan, !same)
}

func (t *copyTask) observeDest(path string) (fsattr.Info, error) {
	old, err := fsattr.Observe(path)
	if err == nil && t.Follow {
		old, err = old.Target()
	}
	if err == nil && t.Force && old.Exists() && old.State() != fsattr.Link && !old.Is(syscall.S_IFREG) {
		err = failure("Destination %s is not a regular file", old.Path)
	}
	return old, err
}

// directories is what a directory that the copy creates must look like.
func (t *copyTask) directories() fsattr.Wanted { return t.wanted.Ownership().WithMode(t.DirectoryMode) }

// planContent writes the file unless it is the same, and converges its attributes either way.
func (t *copyTask) planContent(
	ctx context.Context, file *replace.File, src source, same bool,
) (plan module.Plan, err error) {
	old := file.Old
	if !same {
		plan, err = file.Plan(t.node)
		if err != nil {
			return plan, err
		}
		plan = plan.Showing(func() module.Diff { return src.diff(ctx, old) })
	}
	attributes, err := planFileAttributes(ctx, file, !same, src.inline)
	if same && attributes != nil {
		plan = plan.Showing(
			func() module.Diff { return attributes.Diff("", value.NewMap(1).Set("path", value.Text(old.Path))) })
	}
	plan = plan.ReturningDiff(func(asked bool, shown value.List) value.Value {
		switch {
		case t.RemoteSrc && !asked:
			return nil
		case same && asked:
			return attributes.Sides(value.NewMap(1).Set("path", value.Text(old.Path)))
		}
		return shown
	})
	return plan.And(attributes.Plan()), err
}

// planFileAttributes compares the attributes of a file that may also be
// rewritten, which then brings them about. It refuses to expose a secret in text.
func planFileAttributes(
	ctx context.Context, file *replace.File, rewritten bool, text []byte,
) (changes fsattr.Changes, err error) {
	old := file.Old
	if !old.Is(syscall.S_IFREG) {
		old = fsattr.Info{Path: old.Path}
	} else {
		changes, err = file.Wanted.Compare(ctx, old)
		if err != nil {
			return nil, err
		}
	}
	if rewritten {
		for i := range changes {
			changes[i].Apply = func() error { return nil }
		}
	}
	if rewritten || file.Wanted.FilePerm(old) != old.Perm() {
		err = file.Wanted.CheckExposure(old, text)
	}
	return changes, err
}

// verified makes the write fail when the content does not have the expected checksum.
func (t *copyTask) verified(src source) func(context.Context, io.Writer) error {
	if t.Checksum == "" {
		return src.copyTo
	}
	return func(ctx context.Context, w io.Writer) error {
		digest := sha1.New()
		err := src.copyTo(ctx, io.MultiWriter(w, digest))
		if err != nil || strings.EqualFold(string(hexSum(digest)), t.Checksum) {
			return err
		}
		fault := failure("Copied file does not match the expected checksum. Transfer failed.")
		fault.Values.Set("checksum", hexSum(digest)).Set("expected_checksum", value.Text(t.Checksum))
		return fault
	}
}

func (t *copyTask) identify(dest string) *value.Map {
	values := value.NewMap(12).Set("dest", value.Text(dest))
	if t.RemoteSrc {
		values.Set("src", value.Text(t.Src))
	}
	return values
}

func (t *copyTask) report(ctx context.Context, file *replace.File, src source, same, applied bool) (*value.Map, error) {
	path := file.Old.Path
	values := t.identify(path)
	if !applied && !same {
		return values, nil
	}
	read := src.copyTo
	if src.inline == nil && !t.RemoteSrc { // Reading the copy saves a second transfer.
		read = replace.From(path)
	}
	checksum := sha1.New()
	md5sum := md5.New()
	digests := io.Writer(checksum)
	withMD5 := !same || t.RemoteSrc
	if withMD5 {
		digests = io.MultiWriter(checksum, md5sum)
	}
	if err := read(ctx, digests); err != nil {
		return nil, err
	}
	values.Set("checksum", hexSum(checksum))
	if !same && !t.RemoteSrc { // Ansible too names the file that was staged on the node, and that is gone by now.
		values.Set("src", value.Text(file.StagedPath))
	}
	if withMD5 {
		values.Set("md5sum", hexSum(md5sum))
	} else {
		values.Set("path", value.Text(path))
	}
	if file.BackupPath != "" {
		values.Set("backup_file", value.Text(file.BackupPath))
	}
	return fsattr.Describe(ctx, t.node, path, values), nil
}
