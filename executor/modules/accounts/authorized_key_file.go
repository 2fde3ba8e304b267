package accounts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/musterfleet/muster/executor/modules/internal/account"
	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/proto/module"
)

// holdKeyFile observes a user's file of keys through its directory, which stays open until the call ends. The user
// owns that directory, and must not be handed another place by turning it into a link, now or while the call runs.
func holdKeyFile(ctx context.Context, path string, owner account.Entry) (fsattr.Info, error) {
	named, err := fsattr.Observe(filepath.Dir(path))
	if err != nil {
		return named, err
	}
	target, err := named.Target()
	if err != nil {
		return named, err
	}
	refusal := fmt.Errorf("%s is a link to something that %s does not own; set follow to write there",
		named.Path, owner.Name)
	planted := named.State() == fsattr.Link && named.Uid != 0
	if !target.Exists() && planted {
		return named, refusal
	}
	if !target.Exists() {
		return fsattr.Info{Path: path}, nil
	}
	dir, err := target.Enter()
	if err != nil {
		return named, err
	}
	context.AfterFunc(ctx, dir.Close)
	dir.Path = named.Path
	opened, err := dir.Observe(".")
	if err != nil {
		return named, err
	}
	if planted && int(opened.Uid) != owner.ID {
		return named, refusal
	}
	return dir.Observe(filepath.Base(path))
}

// readKeyFile takes a link to another's file for empty, since what it reads ends up in a file of the user's.
func readKeyFile(ctx context.Context, node *module.Node, path string, owner account.Entry) (*conffile.File, error) {
	place, err := holdKeyFile(ctx, path, owner)
	if err != nil {
		return nil, err
	}
	source := place
	if place.State() == fsattr.Link {
		source, err = fsattr.ObserveTarget(path)
	}
	if err != nil || !source.Exists() {
		return conffile.Observed(node, place, ""), err
	}
	file, err := source.Open(os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	opened, err := file.Stat()
	if err != nil {
		return nil, err
	}
	planted := place.State() == fsattr.Link && place.Uid != 0
	if planted && int(opened.Sys().(*syscall.Stat_t).Uid) != owner.ID {
		return conffile.Observed(node, place, ""), nil
	}
	if !opened.Mode().IsRegular() {
		return conffile.Observed(node, place, ""), errors.New(path + " is not a regular file")
	}
	text, err := io.ReadAll(file)
	return conffile.Observed(node, place, string(text)), err
}
