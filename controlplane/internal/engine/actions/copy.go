package actions

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

// copyArgs are those that the control plane acts on. The module declares them
// all, and the catalog gives this action its schema and documentation.
type copyArgs struct {
	Src         string      `arg:"src" exclusive:"source"`
	Content     value.Value `arg:"content" exclusive:"source"`
	Dest        string      `arg:"dest,required"`
	RemoteSrc   bool        `arg:"remote_src"`
	Decrypt     bool        `arg:"decrypt" default:"true"`
	LocalFollow bool        `arg:"local_follow" default:"true"`
	Rest        *value.Map  `arg:",rest"`
}

func copyEntry() catalog.Entry {
	e := actionWithModule("copy", runCopy)
	e.OneCall = true
	e.Observable = true
	return e
}

func runCopy(ctx context.Context, engine Engine, invocation action.Invocation, args copyArgs) (action.Result, error) {
	switch {
	case args.Content != nil && strings.HasSuffix(args.Dest, "/"):
		return action.Result{}, errors.New("can not use content with a dir as dest")
	case args.Content != nil:
		if args.Rest.Text("mode") == "preserve" { // That of the temporary file which Ansible copies.
			args.Rest.Set("mode", value.Text("0600"))
		}
		return send(ctx, engine, args.Rest.Set("dest", value.Text(args.Dest)),
			&action.Content{Data: contentBytes(args.Content)})
	case args.Src == "":
		return action.Result{}, errors.New("src (or content) is required")
	case args.RemoteSrc:
		return send(ctx, engine, invocation.Args, nil)
	}
	path, err := engine.FindFile(ctx, "files", args.Src)
	if err != nil {
		return action.Result{}, fmt.Errorf("%w; for a file on the node, set remote_src", err)
	}
	info, err := os.Stat(path)
	if err != nil {
		return action.Result{}, err
	}
	if !info.IsDir() {
		return args.sendFile(ctx, engine, path, args.Dest, filepath.Base(path))
	}
	engine.ManyCalls()
	tree := &treeCopy{copyArgs: args, engine: engine}
	if !strings.HasSuffix(args.Src, "/") && !strings.HasSuffix(args.Src, "/.") {
		tree.top = filepath.Base(path)
	}
	return tree.run(ctx, path)
}

func contentBytes(content value.Value) []byte {
	switch content := content.(type) {
	case value.Bytes:
		return content
	case jinja.Dated: // As Python prints it.
		return []byte(strings.Replace(string(content), "T", " ", 1))
	case value.List, *value.Map:
		return value.JSONFormat{ASCII: true}.Append(nil, content)
	}
	return []byte(value.String(content))
}

func send(ctx context.Context, engine Engine, args *value.Map, content *action.Content) (action.Result, error) {
	return engine.Run(ctx, action.Call{Name: "copy", Module: true, Args: args, Content: content, Forwarded: true})
}

func (args copyArgs) sendFile(ctx context.Context, engine Engine, path, dest, name string) (action.Result, error) {
	info, err := os.Stat(path)
	if err != nil {
		return action.Result{}, err
	}
	content, err := contentAt(ctx, engine, path, args.Decrypt)
	if err != nil {
		return action.Result{}, err
	}
	call := args.Rest.Clone().Set("dest", value.Text(dest)).Set("_original_basename", value.Text(name))
	return send(ctx, engine, preserving(call, info), content)
}

// preserving replaces `mode: preserve` with the mode of the source, which the node cannot see.
func preserving(args *value.Map, source fs.FileInfo) *value.Map {
	if args.Text("mode") != "preserve" {
		return args
	}
	mode := source.Mode().Perm()
	for special, bit := range map[fs.FileMode]fs.FileMode{
		fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000,
	} {
		if source.Mode()&special != 0 {
			mode |= bit
		}
	}
	return args.Set("mode", value.Text(fmt.Sprintf("%04o", uint32(mode))))
}

// treeCopy sends a directory, one entry at a time.
type treeCopy struct {
	copyArgs
	engine Engine
	// top is the name of the directory inside dest, or empty to send only its contents.
	top     string
	changed bool
	failure *action.Result
}

var errStop = errors.New("stop")

func (t *treeCopy) run(ctx context.Context, root string) (action.Result, error) {
	if err := t.directory(ctx, root, t.top, nil); t.failure != nil {
		t.failure.Changed = t.changed
		return *t.failure, nil
	} else if err != nil {
		return action.Result{}, err
	}
	values := value.NewMap(2).Set("src", value.Text(root)).Set("dest", value.Text(strings.TrimSuffix(t.Dest, "/")+"/"))
	return action.Result{Changed: t.changed, Values: values}, nil
}

func (t *treeCopy) note(result action.Result, err error) error {
	t.changed = t.changed || result.Changed
	if result.Failed {
		t.failure = &result
		return errStop
	}
	return err
}

// directory sends the directory at path, called name beneath dest. Above holds
// the directories that lead to it, to which a link must not be followed.
func (t *treeCopy) directory(ctx context.Context, path, name string, above []fs.FileInfo) error {
	self, err := os.Stat(path)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	above = append(slices.Clip(above), self)
	if name == "" && len(entries) == 0 { // With nothing to put there, dest is not made.
		return nil
	}
	// A file brings its directories with it, which otherwise must be asked for.
	if !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Type().IsRegular() }) {
		if err := t.place(ctx, name, "directory", nil); err != nil {
			return err
		}
	}
	for _, entry := range entries {
		err := t.entry(ctx, filepath.Join(path, entry.Name()), filepath.Join(name, entry.Name()),
			entry.Type()&fs.ModeSymlink != 0, above)
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *treeCopy) entry(ctx context.Context, path, name string, isLink bool, above []fs.FileInfo) error {
	info, err := os.Stat(path)
	if isLink &&
		(!t.LocalFollow || err != nil || slices.ContainsFunc(above, func(dir fs.FileInfo) bool {
			return os.SameFile(dir, info)
		})) {
		target, err := os.Readlink(path)
		if err == nil {
			err = t.place(ctx, filepath.Dir(name), "directory", nil)
		}
		if err != nil {
			return err
		}
		return t.place(ctx, name, "link", value.NewMap(3).
			Set("src", value.Text(target)).
			Set("force", value.Bool(true)).
			Set("follow", value.Bool(false)))
	}
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return t.directory(ctx, path, name, above)
	}
	return t.note(t.sendFile(ctx, t.engine, path, strings.TrimSuffix(t.Dest, "/")+"/", name))
}

// place makes a directory or a link. Like the directories that files bring, dest itself keeps its attributes.
func (t *treeCopy) place(ctx context.Context, name, state string, extra *value.Map) error {
	args := extra.Clone().
		Set("path", value.Text(strings.TrimSuffix(t.Dest, "/")+"/"+name)).
		Set("state", value.Text(state))
	for from, v := range t.Rest.All() {
		switch {
		case name == "" || name == ".":
		case from == "directory_mode" && state == "directory":
			args.Set("mode", v)
		case slices.Contains([]string{"owner", "group", "seuser", "serole", "setype", "selevel"}, from):
			args.Set(from, v)
		}
	}
	return t.note(t.engine.Run(ctx, action.Call{Name: "file", Module: true, Args: args, Forwarded: true}))
}
