package actions

import (
	"cmp"
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type fetchArgs struct {
	Src              string `arg:"src,required" doc:"The file on the node."`
	Dest             string `arg:"dest,required" doc:"The directory beneath which it is kept as HOST/full/path. A relative one starts at the playbook."`
	Flat             bool   `arg:"flat" default:"false" doc:"Keep it at dest itself, or directly inside a dest that ends in /."`
	FailOnMissing    bool   `arg:"fail_on_missing" default:"true" doc:"Fail when src cannot be read."`
	ValidateChecksum bool   `arg:"validate_checksum" default:"true" doc:"Fail, and keep the old copy, when the file changes on its way."`
}

func fetchEntry() catalog.Entry {
	traits := catalog.Traits{CarriesGuards: true, WritesHere: true, IgnoresUnknown: true}
	return entry("fetch", module.Doc{}, traits, fetch)
}

func fetch(ctx context.Context, engine Engine, invocation action.Invocation, args fetchArgs) (action.Result, error) {
	if invocation.Check {
		return skipped("check mode not (yet) supported for this module"), nil
	}
	dest, err := fromPlaybook(ctx, engine, args.Dest)
	if err != nil {
		return action.Result{}, err
	}
	dir, name, err := args.locate(dest, invocation.Host, args.Src)
	if err != nil {
		return action.Result{}, err
	}
	known, _ := sumsOf(filepath.Join(dir, name))
	first, err := engine.Run(ctx, action.Call{
		Name:   "fetch",
		Module: true,
		Args:   value.NewMap(2).Set("src", value.Text(args.Src)).Set("_known", value.Text(known)),
	})
	values := value.NewMap(6).Set("file", value.Text(args.Src))
	if err != nil || first.Failed {
		if !args.FailOnMissing && strings.HasPrefix(first.Message, "the remote file does not exist") {
			first.Message = "the remote file does not exist, not transferring, ignored"
		}
		return action.Result{Failed: args.FailOnMissing, Message: first.Message, Values: values}, err
	}
	if strings.HasPrefix(args.Src, "~") { // Only the node knows where that is.
		dir, name, err = args.locate(dest, invocation.Host, first.Values.Text("file"))
		if err != nil {
			return action.Result{}, err
		}
	}
	path := filepath.Join(dir, name)
	remote := first.Values.Text("checksum")
	checksum, md5sum := sumsOf(path)
	changed := checksum != remote
	if changed {
		if err := args.receive(ctx, engine, dir, name, first.Values); err != nil {
			return action.Result{}, err
		}
		checksum, md5sum = sumsOf(path)
		values.Set("remote_md5sum", value.Null{}).Set("remote_checksum", value.Text(remote))
	}
	engine.Affect(func(e *Effects) { e.Fetched = append(e.Fetched, path) })
	values.Set("dest", value.Text(path)).Set("checksum", value.Text(checksum)).Set("md5sum", value.Text(md5sum))
	return action.Result{Changed: changed, Values: values}, nil
}

// fromPlaybook makes a path of the control plane absolute.
func fromPlaybook(ctx context.Context, engine Engine, path string) (string, error) {
	path = project.ExpandHome(path)
	if filepath.IsAbs(path) {
		return filepath.Clean(path), nil
	}
	dir, _, err := engine.Var(ctx, "playbook_dir")
	return filepath.Join(value.String(dir), path), err
}

// locate returns the directory that the task names, and the copy's name beneath it.
func (a fetchArgs) locate(dest, host, src string) (dir, name string, err error) {
	switch {
	case a.Dest == "" || src == "":
		return "", "", errors.New("src and dest are required; a variable in one of them may have no value")
	case !a.Flat:
		name = strings.TrimLeft(src, "/")
	case strings.HasSuffix(a.Dest, "/"):
		host = "."
		name = filepath.Base(src)
	default:
		if info, err := os.Stat(dest); err == nil && info.IsDir() {
			return "", "", errors.New(
				"dest is an existing directory, use a trailing slash if you want to fetch src into that directory")
		}
		return filepath.Dir(dest), filepath.Base(dest), nil
	}
	if !filepath.IsLocal(host) || !filepath.IsLocal(name) || filepath.Clean(name) == "." {
		return "", "", fmt.Errorf(
			"the copy of %s from %s would lie outside %s; give src as an absolute path without dot-dot, or set flat",
			src, host, dest)
	}
	return dest, filepath.Join(host, name), nil
}

// sumsOf returns nothing for a file that cannot be read.
func sumsOf(path string) (sha1sum, md5sum string) {
	file, err := os.Open(path)
	if err != nil {
		return "", ""
	}
	defer file.Close()
	first := sha1.New()
	second := md5.New()
	if _, err := io.Copy(io.MultiWriter(first, second), file); err != nil {
		return "", ""
	}
	return hex.EncodeToString(first.Sum(nil)), hex.EncodeToString(second.Sum(nil))
}

// receive replaces the copy once all of the file has come. No link beneath dir leads it elsewhere.
func (a fetchArgs) receive(ctx context.Context, engine Engine, dir, name string, first *value.Map) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	temp := filepath.Join(filepath.Dir(name), ".muster-"+rand.Text()[:12])
	file, err := root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer func() { _ = root.Remove(temp) }() // It is gone if all went well.
	if old, statErr := root.Stat(name); statErr == nil {
		err = file.Chmod(old.Mode().Perm())
	}
	digest := sha1.New()
	err = cmp.Or(err, a.transfer(ctx, engine, io.MultiWriter(file, digest), first), file.Sync(), file.Close())
	if err != nil {
		return err
	}
	if a.ValidateChecksum && hex.EncodeToString(digest.Sum(nil)) != first.Text("checksum") {
		return fmt.Errorf(
			"checksum mismatch: %s changed while it was being fetched; for a file that grows, set validate_checksum: false",
			a.Src)
	}
	return root.Rename(temp, name)
}

func (a fetchArgs) transfer(ctx context.Context, engine Engine, w io.Writer, piece *value.Map) error {
	announced, _ := piece.Get("size")
	size, _ := announced.(value.Int)
	for offset := value.Int(0); ; {
		if v, sent := piece.Get("data"); sent {
			data, _ := v.(value.Bytes)
			if _, err := w.Write(data[:min(value.Int(len(data)), max(0, size-offset))]); err != nil {
				return err
			}
			offset += value.Int(len(data))
			if offset >= size || len(data) == 0 {
				return nil
			}
		}
		next, err := engine.Run(ctx, action.Call{
			Name:   "fetch",
			Module: true,
			Args:   value.NewMap(2).Set("src", value.Text(a.Src)).Set("_offset", offset),
		})
		if err != nil {
			return err
		}
		piece = next.Values
		if !piece.Has("data") {
			return fmt.Errorf("the node sent no more of %s: %s", a.Src, next.Message)
		}
	}
}
