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

type userArgs struct {
	Name          string    `arg:"name,required" alias:"user" doc:"The user."`
	State         string    `arg:"state" default:"present" choices:"absent,present" doc:"Whether the account must exist."`
	UID           *int      `arg:"uid" doc:"Its number."`
	UIDMin        *int      `arg:"uid_min" doc:"The lowest number to pick for a new account."`
	UIDMax        *int      `arg:"uid_max" doc:"The highest."`
	NonUnique     bool      `arg:"non_unique" default:"false" doc:"Allow a uid that another account has."`
	Group         string    `arg:"group" doc:"The primary group."`
	Groups        *[]string `arg:"groups" doc:"The other groups. The user leaves those not listed, unless append is set."`
	Append        bool      `arg:"append" default:"false" doc:"Only add to the user's groups."`
	Comment       *string   `arg:"comment" doc:"The description, usually a full name."`
	Home          string    `arg:"home,path" doc:"The home directory."`
	CreateHome    bool      `arg:"create_home" alias:"createhome" default:"true" doc:"Make the home directory if it is missing."`
	MoveHome      bool      `arg:"move_home" default:"false" doc:"Take the files along to a new home."`
	Skeleton      string    `arg:"skeleton" doc:"The directory that a new home is a copy of."`
	Umask         string    `arg:"umask" doc:"The umask for a new home."`
	Shell         string    `arg:"shell,path" doc:"The login shell."`
	System        bool      `arg:"system" default:"false" doc:"Make a new account a system account."`
	SEUser        string    `arg:"seuser" doc:"The SELinux user of a new account."`
	Remove        bool      `arg:"remove" default:"false" doc:"With absent, remove the home directory and mail too."`
	Force         bool      `arg:"force" default:"false" doc:"Remove the account even if it is in use; with generate_ssh_key, replace the key."`
	Local         bool      `arg:"local" default:"false" doc:"Look only in /etc/passwd, not in a directory service."`
	Hidden        bool      `arg:"hidden" doc:"For macOS; no effect on Linux."`
	LoginClass    string    `arg:"login_class" doc:"For the BSDs; no effect on Linux."`
	Authorization string    `arg:"authorization" doc:"For Solaris; no effect on Linux."`
	Profile       string    `arg:"profile" doc:"For Solaris; no effect on Linux."`
	Role          string    `arg:"role" doc:"For Solaris; no effect on Linux."`
	passwordArgs
	keyArgs
}

func user() module.Module {
	return module.New("user", planUser).Documented(module.Doc{
		Summary:  "Create, change or remove a user's account.",
		Examples: "- user: {name: deploy, groups: [adm], append: true, shell: /bin/bash}\n",
		Returns: []module.Return{
			returns.Text("name", "The user."),
			returns.Doc("uid", value.TypeInt, "Its number."),
			returns.Doc("group", value.TypeInt, "Its primary group's."),
			returns.Text("groups", "The groups that were given, joined by commas."),
			returns.Text("comment", "Its description."),
			returns.Text("home", "Its home."),
			returns.Text("shell", "Its shell."),
			returns.Text("ssh_key_file", "The private key, with generate_ssh_key."),
			returns.Text("ssh_public_key", "The public key."),
			returns.Text("ssh_fingerprint", "Its fingerprint."),
		},
	})
}

// userTask is a task with the account as it was observed.
type userTask struct {
	userArgs
	node    *module.Node
	have    account.Entry
	primary account.Entry
	groups  []string
	missing *module.Missing
}

func planUser(ctx context.Context, node *module.Node, args userArgs) (plan module.Plan, err error) {
	have, exists, err := observe(ctx, node, account.Users, args.Name, args.Local)
	u := &userTask{userArgs: args, node: node, have: have}
	if args.Append && args.Groups == nil {
		node.Warn("'append' is set, but no 'groups' are specified. Use 'groups' to name those to add.")
	}
	switch {
	case err != nil:
		return plan, err
	case args.Local && args.Umask != "":
		return plan, errors.New("'umask' can not be used with 'local'")
	case args.Password != nil && strings.ContainsAny(*args.Password, ":\r\n"):
		return plan, errors.New(
			"password must be a hash, which has no colon or line break; make one with the password_hash filter")
	case args.State == "absent":
		plan = plan.Returning(returns.Texts("name", u.Name, "state", u.State))
		if !exists {
			return plan, nil
		}
		remove := u.delete
		if onBusyBox(node) {
			remove = u.run("deluser", runcmd.Flag(u.Remove, "--remove-home"))
		}
		return plan.And(module.Change("remove user %s", u.Name).By(remove)).
				Returning(value.NewMap(2).Set("force", value.Bool(u.Force)).Set("remove", value.Bool(u.Remove))),
			nil
	}
	if err := u.checkBusyBox(exists); err != nil {
		return plan, err
	}
	u.resolveGroups(ctx)
	if exists {
		plan = u.planModification()
	} else {
		plan = u.planCreation(ctx)
	}
	password, err := u.planPassword(exists)
	if err != nil {
		return plan, err
	}
	plan = plan.And(password, u.planKey())
	if u.missing != nil {
		u.missing.Tolerated = !exists
		return plan, plan.FailsWithout(*u.missing)
	}
	return plan.Reporting(func(bool) (*value.Map, error) { return u.values(ctx, exists), nil }), nil
}

func (u *userTask) run(program string, options ...[]string) func(context.Context) error {
	return runcmd.Step(u.node, slices.Concat([]string{program}, slices.Concat(options...), []string{u.Name})...)
}

// delete needs the executor's own rights: under SELinux, a userdel that a service starts may not remove a home.
func (u *userTask) delete(ctx context.Context) error {
	options := slices.Concat(runcmd.Flag(u.Force, "-f"), runcmd.Flag(u.Remove, "-r"))
	command := module.Command{Argv: slices.Concat([]string{"userdel"}, options, []string{u.Name})}
	result, err := runcmd.InOwnDomain(ctx, u.node, "", command)
	return cmp.Or(err, result.Err())
}

func (u *userTask) resolveGroups(ctx context.Context) {
	find := func(name string) account.Entry {
		entry, found := account.Groups.ByName(ctx, u.node, name)
		if id, err := strconv.Atoi(name); err == nil && !found {
			entry, found = account.Groups.ByID(ctx, u.node, id)
		}
		if !found {
			u.missing = &module.Missing{
				Err:  &module.Failure{Message: fmt.Sprintf("Group %s does not exist", name)},
				What: "group " + name,
			}
			return account.Entry{Name: name, ID: -1}
		}
		return entry
	}
	if u.Group != "" {
		u.primary = find(u.Group)
	}
	if u.Groups == nil {
		return
	}
	for name := range strings.SplitSeq(strings.Join(*u.Groups, ","), ",") {
		name = strings.TrimSpace(name)
		if name != "" {
			u.groups = append(u.groups, find(name).Name)
		}
	}
}

func (u *userTask) planCreation(ctx context.Context) module.Plan {
	plan := module.Change("create user %s", u.Name)
	comment := *cmp.Or(u.Comment, new(""))
	if onBusyBox(u.node) {
		return plan.By(u.run("adduser", []string{"-D"}, numbered("-u", "", u.UID), runcmd.Option("-G", u.primary.Name),
			runcmd.Option("-g", comment), runcmd.Option("-h", u.Home),
			runcmd.Option("-s", u.Shell),
			runcmd.Flag(!u.CreateHome, "-H"), runcmd.Option("-k", u.Skeleton), runcmd.Flag(u.System, "-S")),
		).
			And(u.planMembership(nil))
	}
	_, nameTaken := account.Groups.ByName(ctx, u.node, u.Name)
	needsUseradd := u.NonUnique || u.UIDMin != nil || u.UIDMax != nil || u.SEUser != ""
	if u.Local && !needsUseradd && runcmd.Has(u.node, "luseradd") {
		// useradd refuses a name or a number that a directory service has.
		nameTaken = record("/etc/group", u.Name) != nil
		create := u.run("luseradd", numbered("-u", "", u.UID), runcmd.Option("-g", u.Group),
			runcmd.Flag(u.Group == "" && nameTaken, "-n"), runcmd.Option("-c", comment), runcmd.Option("-d", u.Home),
			runcmd.Option("-s", u.Shell), runcmd.Flag(!u.CreateHome, "-M"), runcmd.Option("-k", u.Skeleton),
			runcmd.Flag(u.System, "-r"))
		return plan.By(create).And(u.planMembership(nil))
	}
	home := []string{"-M"}
	if u.CreateHome {
		home = slices.Concat([]string{"-m"}, runcmd.Option("-k", u.Skeleton),
			runcmd.Flag(u.Umask != "", "-K", "UMASK="+u.Umask))
	}
	return plan.By(u.run("useradd", numbered("-u", "", u.UID), runcmd.Flag(u.NonUnique && u.UID != nil, "-o"),
		runcmd.Option("-Z", u.SEUser), runcmd.Option("-g", u.Group), runcmd.Flag(u.Group == "" && nameTaken, "-N"),
		runcmd.Option("-G", strings.Join(u.groups, ",")), runcmd.Option("-c", comment), runcmd.Option("-d", u.Home),
		runcmd.Option("-s", u.Shell), home, runcmd.Flag(u.System, "-r"), numbered("-K", "UID_MIN=", u.UIDMin),
		numbered("-K", "UID_MAX=", u.UIDMax)))
}

func (u *userTask) planModification() (plan module.Plan) {
	var options, names, before, after []string
	fields := map[int]string{}
	differ := func(name, old, wanted string, given bool, option ...string) {
		if given && old != wanted {
			options = append(append(options, option...), wanted)
			fields[slices.Index(passwdFields, name)] = wanted
			names = append(names, name)
			before = append(before, name+": "+old)
			after = append(after, name+": "+wanted)
		}
	}
	differ(
		"uid",
		strconv.Itoa(u.have.ID),
		strconv.Itoa(*cmp.Or(u.UID, new(0))),
		u.UID != nil,
		append(runcmd.Flag(u.NonUnique, "-o"), "-u")...)
	differ("group", strconv.Itoa(u.have.GroupID), strconv.Itoa(u.primary.ID), u.Group != "", "-g")
	differ("comment", u.have.Gecos, *cmp.Or(u.Comment, new("")), u.Comment != nil, "-c")
	differ("home", u.have.Home, u.Home, u.Home != "", append(runcmd.Flag(u.MoveHome, "-m"), "-d")...)
	differ("shell", u.have.Shell, u.Shell, u.Shell != "", "-s")
	if options != nil {
		modify := u.run("usermod", options)
		if onBusyBox(u.node) {
			modify = editRecords(u.node, "/etc/passwd", 0, u.Name, fields)
		}
		plan = module.Change("change the %s of %s", strings.Join(names, ", "), u.Name).By(modify).
			Showing(conffile.Diff("user "+u.Name, conffile.Join(before), conffile.Join(after)))
	}
	var current []string
	for _, line := range conffile.LinesOf("/etc/group") {
		fields := strings.Split(line, ":")
		if len(fields) == 4 && slices.Contains(strings.Split(fields[3], ","), u.Name) {
			current = append(current, fields[0])
		}
	}
	return plan.And(u.planMembership(current), u.planHome())
}

func (u *userTask) planMembership(current []string) (plan module.Plan) {
	without := func(all, some []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
	}
	for _, name := range without(u.groups, current) {
		join := u.run("usermod", []string{"-a", "-G", name})
		if onBusyBox(u.node) {
			join = runcmd.Step(u.node, "addgroup", u.Name, name)
		}
		plan = plan.And(module.Change("add %s to group %s", u.Name, name).By(join))
	}
	if u.Groups == nil || u.Append {
		return plan
	}
	kept := u.groups
	if onBusyBox(u.node) { // Its adduser lists a user among the members of the primary group too.
		kept = append(slices.Clone(kept), groupNamed(u.have.GroupID))
	}
	for _, name := range without(current, kept) {
		leave := runcmd.Step(u.node, "gpasswd", "-d", u.Name, name)
		if onBusyBox(u.node) {
			leave = runcmd.Step(u.node, "delgroup", u.Name, name)
		}
		plan = plan.And(module.Change("remove %s from group %s", u.Name, name).By(leave))
	}
	return plan
}

func (u *userTask) values(ctx context.Context, existed bool) *value.Map {
	values := returns.Texts("name", u.Name, "state", u.State)
	if existed {
		values.Set("append", value.Bool(u.Append)).Set("move_home", value.Bool(u.MoveHome))
	} else {
		values.Set("system", value.Bool(u.System)).Set("create_home", value.Bool(u.CreateHome))
	}
	if u.Password != nil {
		values.Set("password", value.Text("NOT_LOGGING_PASSWORD"))
	}
	if u.Groups != nil {
		values.Set("groups", value.Text(strings.Join(*u.Groups, ",")))
	}
	if now, exists := account.Users.ByName(ctx, u.node, u.Name); exists {
		values.Set("uid", value.Int(now.ID)).
			Set("group", value.Int(now.GroupID)).
			Update(returns.Texts("comment", now.Gecos, "home", now.Home, "shell", now.Shell))
		values.Update(u.keyValues(ctx, now))
	}
	return values
}
