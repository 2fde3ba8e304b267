package acl

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

func readNFS(ctx context.Context, node *module.Node, path string) ([]string, error) {
	listed, err := runcmd.Output(ctx, node, "nfs4_getfacl", path)
	isNoEntry := func(line string) bool { return line == "" || line[0] == '#' }
	return slices.DeleteFunc(conffile.Lines(listed), isNoEntry), err
}

// sortedNFS puts the permissions of an entry in one order.
func sortedNFS(entry string) string {
	start := strings.LastIndex(entry, ":") + 1
	letters := []byte(entry[start:])
	slices.Sort(letters)
	return entry[:start] + string(slices.Compact(letters))
}

func (a args) planNFS(ctx context.Context, node *module.Node) (plan module.Plan, err error) {
	if a.Default || a.RecalculateMask != "default" {
		return plan, errors.New("an NFSv4 list has no default and no mask; leave default and recalculate_mask out")
	}
	if a.Recursive {
		node.Warn("recursive has no effect with use_nfsv4_acls")
	}
	path, err := filepath.Abs(a.Path)
	if err != nil {
		return plan, err
	}
	entries, err := readNFS(ctx, node, path)
	if err != nil {
		return plan, err
	}
	flags := ""
	if a.EType == "group" {
		flags = "g"
	}
	// Whoever is allowed anything may also read the attributes and the list, and use the file in step with others.
	entry := "A:" + flags + ":" + a.Entity + ":" + a.Permissions + "tcy"
	has := slices.ContainsFunc(entries, func(old string) bool { return sortedNFS(old) == sortedNFS(entry) })
	message := entry + " is " + a.State
	switch {
	case a.State == "query":
		message = "current acl"
	case a.State == "present" && !has:
		plan = module.Change("give %s the entry %s", a.Path, entry).
			By(runcmd.Step(node, "nfs4_setfacl", "-a", entry, path))
	case a.State == "absent" && has:
		plan = module.Change("take the entry %s from %s", entry, a.Path).
			By(runcmd.Step(node, "nfs4_setfacl", "-x", entry, path))
	}
	return plan.Reporting(func(bool) (*value.Map, error) {
		entries, err := readNFS(ctx, node, path)
		return returns.Texts("msg", message).Set("acl", value.Texts(entries)), err
	}), nil
}
