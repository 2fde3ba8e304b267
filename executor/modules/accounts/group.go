// Package accounts holds the modules that manage users, groups and their SSH keys.
package accounts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/account"
	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// All returns the modules of this family.
func All() []module.Module {
	return []module.Module{user(), group(), getent(), authorizedKey(), knownHosts()}
}

type groupArgs struct {
	Name      string `arg:"name,required" doc:"The group."`
	State     string `arg:"state" default:"present" choices:"absent,present" doc:"Whether it must exist."`
	GID       *int   `arg:"gid" doc:"Its number."`
	GIDMin    *int   `arg:"gid_min" doc:"The lowest number to pick for a new group."`
	GIDMax    *int   `arg:"gid_max" doc:"The highest."`
	System    bool   `arg:"system" default:"false" doc:"Make a new group a system group."`
	NonUnique bool   `arg:"non_unique" default:"false" doc:"Allow a gid that another group has."`
	Force     bool   `arg:"force" default:"false" doc:"Remove it even if it is a user's primary group."`
	Local     bool   `arg:"local" default:"false" doc:"Look only in /etc/group, not in a directory service."`
}

func group() module.Module {
	return module.New("group", planGroup).Documented(module.Doc{
		Summary:  "Create, renumber or remove a group.",
		Examples: "- group: {name: deploy, gid: 2000}\n",
		Returns: []module.Return{returns.Text("name", "The group."), returns.Text("state", "As given."),
			returns.Doc("gid", value.TypeInt, "Its number."), returns.Doc("system", value.TypeBool, "As given.")},
	})
}

// numbered returns an option whose setting ends in a number, if that is given.
func numbered(option, prefix string, n *int) []string {
	if n == nil {
		return nil
	}
	return []string{option, prefix + strconv.Itoa(*n)}
}

// record returns the fields of name's line in a file such as /etc/shadow.
func record(path, name string) []string {
	for _, line := range conffile.LinesOf(path) {
		if strings.HasPrefix(line, name+":") {
			return strings.Split(line, ":")
		}
	}
	return nil
}

// observe waits for other edits of accounts, and looks one up.
func observe(
	ctx context.Context, node *module.Node, database account.Database, name string, local bool,
) (entry account.Entry, exists bool, err error) {
	if name == "" || strings.Contains(name, ":") {
		return entry, false, fmt.Errorf("%q cannot be the name of an account", name)
	}
	if err := cmp.Or(runcmd.Operands("name", name), node.Lock(ctx, "/etc/passwd")); err != nil ||
		local && record("/etc/"+string(database), name) == nil {
		return entry, false, err
	}
	entry, exists = database.ByName(ctx, node, name)
	return entry, exists, context.Cause(ctx)
}

func planGroup(ctx context.Context, node *module.Node, args groupArgs) (plan module.Plan, err error) {
	if args.NonUnique && args.GID == nil {
		return plan, errors.New("non_unique needs a gid")
	}
	if args.Local && (args.GIDMin != nil || args.GIDMax != nil) {
		return plan, errors.New("gid_min and gid_max can not be used with local")
	}
	have, exists, err := observe(ctx, node, account.Groups, args.Name, args.Local)
	if err != nil {
		return plan, err
	}
	run := func(program string, options ...[]string) func(context.Context) error {
		return runcmd.Step(node, slices.Concat([]string{program}, slices.Concat(options...), []string{args.Name})...)
	}
	id := append(numbered("-g", "", args.GID), runcmd.Flag(args.NonUnique, "-o")...)
	switch present := args.State == "present"; {
	case !present && exists && onBusyBox(node):
		plan = module.Change("remove group %s", args.Name).By(run("delgroup"))
	case !present && exists:
		plan = module.Change("remove group %s", args.Name).By(run("groupdel", runcmd.Flag(args.Force, "-f")))
	case present && !exists && onBusyBox(node):
		if args.GIDMin != nil || args.GIDMax != nil || args.NonUnique {
			return plan, needsShadow("apply gid_min, gid_max or non_unique")
		}
		plan = module.Change("create group %s", args.Name).By(run("addgroup", id, runcmd.Flag(args.System, "-S")))
	case present && !exists && args.Local && runcmd.Has(node, "lgroupadd") && !args.NonUnique:
		// groupadd refuses a name or a number that a directory service has.
		plan = module.Change("create group %s", args.Name).By(run("lgroupadd", id, runcmd.Flag(args.System, "-r")))
	case present && !exists:
		plan = module.Change("create group %s", args.Name).
			By(run("groupadd", id, runcmd.Flag(args.System, "-r"), numbered("-K", "GID_MIN=", args.GIDMin),
				numbered("-K", "GID_MAX=", args.GIDMax)))
	case present && args.GID != nil && *args.GID != have.ID:
		renumber := run("groupmod", id)
		if onBusyBox(node) {
			renumber = args.renumberInFiles(node, have.ID)
		}
		plan = module.Change("change the gid of %s from %d to %d", args.Name, have.ID, *args.GID).By(renumber)
	}
	return plan.Reporting(func(bool) (*value.Map, error) {
		values := returns.Texts("name", args.Name, "state", args.State)
		if now, exists := account.Groups.ByName(ctx, node, args.Name); exists {
			values.Set("gid", value.Int(now.ID)).Set("system", value.Bool(args.System))
		}
		return values, nil
	}), nil
}

// renumberInFiles does as groupmod would, which takes along the users whose primary group this is.
func (a groupArgs) renumberInFiles(node *module.Node, old int) func(context.Context) error {
	const gidInGroup, gidInPasswd = 2, 3
	gid := strconv.Itoa(*a.GID)
	return func(ctx context.Context) error {
		if other, taken := account.Groups.ByID(ctx, node, *a.GID); taken && !a.NonUnique {
			return fmt.Errorf("the gid %s is that of %s; set non_unique to share it", gid, other.Name)
		}
		if err := editRecords(node, "/etc/group", 0, a.Name, map[int]string{gidInGroup: gid})(ctx); err != nil {
			return err
		}
		return editRecords(node, "/etc/passwd", gidInPasswd, strconv.Itoa(old), map[int]string{gidInPasswd: gid})(ctx)
	}
}

type getentArgs struct {
	Database string `arg:"database,required" doc:"A database of the name service, such as passwd, group or hosts."`
	Key      string `arg:"key" doc:"The entry to look up. Left out, all are listed."`
	Service  string `arg:"service" doc:"The one source to ask, such as files."`
	Split    string `arg:"split" doc:"What separates the fields. Left out, a colon for accounts and white space for the rest."`
	FailKey  bool   `arg:"fail_key" default:"true" doc:"Fail when there is no such entry."`
}

func getent() module.Module {
	return module.New("getent", planGetent).Documented(module.Doc{
		Summary:  "Look up entries of the name service, as the fact getent_DATABASE.",
		Examples: "- getent: {database: passwd, key: root}\n",
		ReadOnly: true,
		Returns: []module.Return{
			returns.Doc("ansible_facts", value.TypeMap, "For each entry's first field, a list of its others."),
		},
	})
}

func planGetent(ctx context.Context, node *module.Node, args getentArgs) (plan module.Plan, err error) {
	if err := runcmd.Operands("database and key", args.Database, args.Key); err != nil {
		return plan, err
	}
	result, err := runcmd.Try(
		ctx,
		node,
		slices.Concat([]string{"getent"}, runcmd.Option("-s", args.Service), []string{args.Database},
			runcmd.Flag(args.Key != "", args.Key))...)
	const noSuchKey = "One or more supplied key could not be found in the database."
	entries := &value.Map{}
	switch {
	case err != nil:
		return plan, err
	case result.Code == 2 && args.FailKey:
		return plan, &module.Failure{Message: noSuchKey}
	case result.Code == 2:
		entries.Set(args.Key, value.Null{})
		plan = plan.Returning(returns.Texts("msg", noSuchKey))
	case result.Code != 0:
		return plan, result.Err()
	}
	if args.Split == "" && slices.Contains([]string{"passwd", "shadow", "group", "gshadow"}, args.Database) {
		args.Split = ":"
	}
	rows := map[string]value.List{}
	for _, line := range conffile.Lines(result.Stdout) {
		fields := strings.Fields(line)
		if args.Split != "" {
			fields = strings.Split(line, args.Split)
		}
		if len(fields) == 0 {
			continue
		}
		key := fields[0]
		rows[key] = append(rows[key], value.Texts(fields[1:]))
		entries.Set(key, rows[key])
		if len(rows[key]) == 1 {
			entries.Set(key, rows[key][0])
		}
	}
	return plan.WithFacts(value.NewMap(1).Set("getent_"+args.Database, entries)), nil
}
