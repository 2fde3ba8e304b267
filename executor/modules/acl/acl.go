// Package acl holds the module that edits access control lists.
package acl

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type args struct {
	Path            string `arg:"path,required,path" alias:"name" doc:"The file or directory."`
	State           string `arg:"state" default:"query" choices:"absent,present,query" doc:"Whether the entry must be there. query only reads the list."`
	EType           string `arg:"etype" choices:"group,mask,other,user" doc:"The kind of the entry."`
	Entity          string `arg:"entity" doc:"The user or group, by name or number. Left out, it is the file's own."`
	Permissions     string `arg:"permissions" doc:"Any of r, w and x, or an octal digit. X is x for directories, and for files that somebody may run."`
	Entry           string `arg:"entry" doc:"The three above in one, such as user:joe:rw- or default:group:web:rX."`
	Default         bool   `arg:"default" default:"false" doc:"Use the list that a directory hands to what is made in it."`
	Follow          bool   `arg:"follow" default:"true" doc:"Follow path if it is a link. Links beneath it are never followed."`
	Recursive       bool   `arg:"recursive" alias:"recurse" default:"false" doc:"Also change everything beneath path."`
	RecalculateMask string `arg:"recalculate_mask" default:"default" choices:"default,mask,no_mask" doc:"Whether the mask is made to let every entry through. By default it is, unless the entry is the mask."`
	UseNFSv4ACLs    bool   `arg:"use_nfsv4_acls" default:"false" doc:"Edit an NFSv4 list, with nfs4_setfacl, instead of a POSIX one."`
}

// Module returns the acl module.
func Module() module.Module {
	return module.New("acl", planACL).Documented(module.Doc{
		Summary:  "Add, remove or read entries of a file's access control list.",
		Examples: "- acl: {path: /srv/app, entry: 'user:deploy:rX', recursive: true, state: present}\n",
		Returns: []module.Return{
			returns.Doc("acl", value.TypeList, "The entries afterwards, as getfacl prints them."),
			returns.Text("msg", "The entry, and whether it is present or absent."),
		},
	})
}

// refusal says what is wrong with the arguments, in the words that playbooks know.
func (a args) refusal() string {
	colons := strings.Count(a.Entry, ":")
	switch {
	case a.State == "query" && a.Recursive:
		return "'recursive' MUST NOT be set when 'state=query'."
	case a.State == "query" && a.RecalculateMask != "default":
		return "'recalculate_mask' MUST NOT be set to 'mask' or 'no_mask' when 'state=query'."
	case a.Entry != "" && a.EType+a.Entity+a.Permissions != "":
		return "'entry' MUST NOT be set when 'entity', 'etype' or 'permissions' are set."
	case a.Entry != "" && a.State == "query":
		return "'entry' MUST NOT be set when 'state=query'."
	case a.Entry != "" && a.State == "present" && colons != 2 && colons != 3:
		return "'entry' MUST have 3 or 4 sections divided by ':' when 'state=present'."
	case a.Entry != "" && a.State == "absent" && colons != 1 && colons != 2:
		return "'entry' MUST have 2 or 3 sections divided by ':' when 'state=absent'."
	case a.Entry != "" || a.State == "query":
		return ""
	case a.State == "absent" && a.Permissions != "" && !a.UseNFSv4ACLs:
		return "'permissions' MUST NOT be set when 'state=absent'."
	case a.State == "absent" && a.Entity == "":
		return "'entity' MUST be set when 'state=absent'."
	case a.EType == "":
		return "'etype' MUST be set when 'state=" + a.State + "'."
	}
	return ""
}

// splitEntry moves the parts of entry to the arguments that stand for them.
func (a *args) splitEntry() error {
	parts := strings.Split(a.Entry, ":")
	if strings.HasPrefix(strings.ToLower(parts[0]), "d") {
		a.Default = true
		parts = parts[1:]
	}
	for _, kind := range []string{"user", "group", "mask", "other"} {
		if strings.HasPrefix(strings.ToLower(parts[0]), kind[:1]) {
			a.EType = kind
		}
	}
	if a.EType == "" || len(parts) < 2 || len(parts) > 3 {
		return fmt.Errorf("entry must be like user:joe:rw- or default:group:web:r-x, not %q", a.Entry)
	}
	a.Entity = parts[1]
	if len(parts) == 3 {
		a.Permissions = parts[2]
	}
	return nil
}

func planACL(ctx context.Context, node *module.Node, a args) (plan module.Plan, err error) {
	if runtime.GOOS != "linux" {
		return plan, errors.New("the acl module is for Linux only")
	}
	if refusal := a.refusal(); refusal != "" {
		return plan, errors.New(refusal)
	}
	if a.Entry != "" {
		if err := a.splitEntry(); err != nil {
			return plan, err
		}
	}
	if _, err := os.Stat(a.Path); err != nil {
		missing := &module.Missing{
			Err:  &module.Failure{Message: "Path not found or not accessible."},
			Path: a.Path,
			What: "path " + a.Path,
		}
		if a.State != "query" {
			missing.Then = "change the ACL of " + a.Path
		}
		return plan, missing
	}
	if err := node.Lock(ctx, a.Path); err != nil {
		return plan, err
	}
	if a.UseNFSv4ACLs {
		return a.planNFS(ctx, node)
	}
	message := "current acl"
	if a.State != "query" {
		message = a.spelled() + " is " + a.State
		plan, err = a.planEdit(ctx, node)
	}
	return plan.Reporting(func(bool) (*value.Map, error) {
		lines, err := a.describe(ctx, node)
		return returns.Texts("msg", message).Set("acl", value.Texts(lines)), err
	}), err
}

func (a args) spelled() string {
	if a.State == "absent" {
		return a.EType + ":" + a.Entity
	}
	return a.EType + ":" + a.Entity + ":" + a.Permissions
}

func (a args) planEdit(ctx context.Context, node *module.Node) (module.Plan, error) {
	entry := a.spelled()
	if a.Default {
		entry = "default:" + entry
	}
	place := a.Path
	if a.Recursive {
		place += " and all beneath it"
	}
	plan := module.Change("give %s the entry %s", place, entry)
	if a.State == "absent" {
		plan = module.Change("take the entry %s from %s", entry, place)
	}
	plan = plan.On(a.Path)
	e, err := a.edit(ctx, node)
	if missing, ok := errors.AsType[*module.Missing](err); ok {
		return plan, plan.FailsWithout(*missing)
	}
	if err != nil {
		return plan, err
	}
	// No list of files is kept, so the tree is walked up to its first difference now, and whole to change it.
	err = a.eachDifference(ctx, e, func(*file, list) error { return fs.SkipAll })
	if !errors.Is(err, fs.SkipAll) {
		return module.Plan{}, err
	}
	return plan.By(func(ctx context.Context) error {
		return a.eachDifference(ctx, e, func(f *file, wanted list) error { return f.write(a.Default, wanted) })
	}), nil
}

func (a args) eachDifference(ctx context.Context, e edit, found func(f *file, wanted list) error) error {
	return walk(ctx, a.Path, a.Follow, a.Recursive, func(f *file) error {
		if a.Default && !f.isDir() {
			if a.Recursive || e.remove {
				return nil
			}
			return fmt.Errorf("%s: Only directories can have default ACLs", f.path)
		}
		access, err := f.read(false)
		if err != nil {
			return err
		}
		current := access
		if a.Default {
			current, err = f.read(true)
		}
		if err != nil {
			return err
		}
		wanted, err := e.apply(current, access, f.isDir())
		if err != nil {
			return fmt.Errorf("%s: %w", f.path, err)
		}
		if wanted.equals(current) {
			return nil
		}
		return found(f, wanted)
	})
}

// describe lists the entries of each file, with an empty line between files.
func (a args) describe(ctx context.Context, node *module.Node) (lines []string, err error) {
	names := newNames(ctx, node)
	err = walk(ctx, a.Path, a.Follow, a.Recursive, func(f *file) error {
		var own []string
		if !a.Default {
			access, err := f.read(false)
			if err != nil {
				return err
			}
			own = access.lines("", names)
		}
		defaults, err := f.read(true)
		prefix := "default:"
		if a.Default {
			prefix = ""
		}
		own = append(own, defaults.lines(prefix, names)...)
		if len(lines) > 0 && len(own) > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, own...)
		return err
	})
	return lines, err
}
