// Package fsattr observes and converges the attributes of files: mode, owner,
// group, SELinux label and chattr flags.
package fsattr

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/executor/modules/internal/account"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// Args is embedded in the arguments of every module that manages a file.
type Args struct {
	Mode         Mode   `arg:"mode" doc:"Permissions, as octal (\"0644\") or symbolic (u=rwX,g=rX,o=). Left out, an existing file keeps its own and a new one follows the umask."`
	Owner        string `arg:"owner" doc:"The owning user, by name or number."`
	Group        string `arg:"group" doc:"The owning group, by name or number."`
	SEUser       string `arg:"seuser" doc:"The user of the SELinux label, or _default for the policy's."`
	SERole       string `arg:"serole" doc:"The role of the SELinux label, or _default for the policy's."`
	SEType       string `arg:"setype" doc:"The type of the SELinux label, or _default for the policy's."`
	SELevel      string `arg:"selevel" doc:"The level of the SELinux label, or _default for the policy's."`
	Attributes   string `arg:"attributes" alias:"attr" doc:"Flags as chattr takes them: +i adds, -i removes, and i or =i sets exactly these."`
	UnsafeWrites bool   `arg:"unsafe_writes" default:"false" doc:"Write in place when the file cannot be replaced atomically. Readers may then see it half written."`
}

// keep is the ID that leaves an owner or a group as it is. Unknown differs from every real one.
const (
	keep    = -1
	unknown = -2
)

// Wanted is [Args] with its names looked up.
type Wanted struct {
	Args
	node     *module.Node
	uid, gid int
	flags    flagEdit
	missing  *module.Missing
}

// Resolve looks up the owner and the group. One that does not exist is reported
// by [Wanted.Require], once the plan that needs it is known.
func (a Args) Resolve(ctx context.Context, node *module.Node) (w Wanted, err error) {
	w = Wanted{Args: a, node: node}
	if a.Mode.Preserve {
		return w, errors.New("mode: preserve needs a source file to take the mode from; give the mode itself")
	}
	w.gid = w.lookUp(ctx, account.Groups, a.Group, "chgrp", "group")
	w.uid = w.lookUp(ctx, account.Users, a.Owner, "chown", "user")
	w.flags, err = parseFlags(a.Attributes)
	if err != nil {
		return w, err
	}
	return w, context.Cause(ctx)
}

func (w *Wanted) lookUp(ctx context.Context, database account.Database, name, verb, noun string) int {
	if name == "" {
		return keep
	}
	if id, err := strconv.ParseUint(name, 10, 32); err == nil {
		return int(id)
	}
	if entry, found := database.ByName(ctx, w.node, name); found {
		return entry.ID
	}
	w.missing = &module.Missing{
		Err:  fmt.Errorf("%s failed: failed to look up %s %s", verb, noun, name),
		What: noun + " " + name,
	}
	return unknown
}

// Require returns the plan, or a [module.Missing] when the owner or the group
// does not exist. Check mode tolerates that for a file that is yet to be made.
func (w Wanted) Require(plan module.Plan, tolerated bool) (module.Plan, error) {
	if w.missing == nil {
		return plan, nil
	}
	missing := *w.missing
	missing.Tolerated = tolerated
	return module.Plan{}, plan.FailsWithout(missing)
}

// WithMode returns w with another mode.
func (w Wanted) WithMode(mode Mode) Wanted {
	w.Mode = mode
	return w
}

// Ownership returns only the owner and the group of w.
func (w Wanted) Ownership() Wanted {
	w.Args = Args{Owner: w.Owner, Group: w.Group, UnsafeWrites: w.UnsafeWrites}
	w.flags = flagEdit{}
	return w
}

// FilePerm returns the mode of a file that is written in place of old, which may be absent.
func (w Wanted) FilePerm(old Info) Perm {
	if old.Exists() || w.Mode.exact != nil {
		return w.Mode.Apply(old.Perm(), false)
	}
	return w.Mode.Apply(newFileMax&^Umask(), false)
}

// Handed returns a source's mode for a file that is written in place of old, which may be absent. As with chown,
// one that is given to another owner or group does not run with their rights.
func (w Wanted) Handed(source Perm, old Info) Perm {
	uid, gid := os.Geteuid(), os.Getegid()
	if old.Exists() && old.State() != Link {
		uid, gid = int(old.Uid), int(old.Gid)
	}
	if (w.uid == keep || w.uid == uid) && (w.gid == keep || w.gid == gid) {
		return source
	}
	return source &^ setIDBits
}

// CheckExposure is [module.Node.CheckExposure] for the mode that the file will have.
func (w Wanted) CheckExposure(old Info, text []byte) error {
	return w.node.CheckExposure(old.Path, fs.FileMode(w.FilePerm(old)&plainBits), text)
}

// Compare lists how what is there differs from w.
func (w Wanted) Compare(ctx context.Context, info Info) (Changes, error) {
	changes, err := w.compareLabel(ctx, info)
	if err != nil {
		return nil, err
	}
	perm := w.Mode.Apply(info.Perm(), info.State() == Directory)
	chown := func(uid, gid int) func() error {
		return func() error {
			dir, name := info.At()
			err := unix.Fchownat(dir, name, uid, gid, unix.AT_SYMLINK_NOFOLLOW)
			if err == nil && w.Mode.Given() && perm&info.Perm()&setIDBits != 0 {
				return chmod(info, perm) // A change of owner clears these bits.
			}
			return pathError("chown", info.Path, err)
		}
	}
	if w.uid != keep && w.uid != int(info.Uid) {
		changes = append(changes, Change{
			Path:        info.Path,
			Key:         "owner",
			Before:      value.Int(info.Uid),
			After:       idValue(w.uid, w.Owner),
			Apply:       chown(w.uid, keep),
			Description: "change owner to " + w.Owner,
		})
	}
	if w.gid != keep && w.gid != int(info.Gid) {
		changes = append(changes, Change{
			Path:        info.Path,
			Key:         "group",
			Before:      value.Int(info.Gid),
			After:       idValue(w.gid, w.Group),
			Apply:       chown(keep, w.gid),
			Description: "change group to " + w.Group,
		})
	}
	if info.State() == Link { // A link has no mode or flags of its own.
		return changes, nil
	}
	if perm != info.Perm() {
		changes = append(changes, textChange(info.Path, "mode", info.Perm().String(), perm.String(),
			func() error { return chmod(info, perm) }))
	}
	flags, err := w.flags.compare(info)
	if w.flags.operator == '-' { // An immutable file accepts no other change until it is freed.
		return append(flags, changes...), err
	}
	return append(changes, flags...), err
}

func idValue(id int, name string) value.Value {
	if id == unknown {
		return value.Text(name)
	}
	return value.Int(id)
}

// Apply gives the attributes to something that was just made.
func (w Wanted) Apply(ctx context.Context, path string) error {
	return w.ApplyAt(ctx, Info{Path: path})
}

// ApplyAt is [Wanted.Apply] for whatever is at a place by now.
func (w Wanted) ApplyAt(ctx context.Context, place Info) error {
	info, err := place.Again()
	if err != nil {
		return err
	}
	changes, err := w.Compare(ctx, info)
	if err != nil {
		return err
	}
	for _, change := range changes {
		if err := change.Apply(); err != nil {
			return err
		}
	}
	return nil
}

// chmod refuses a link: one that appeared since the path was observed could lead anywhere.
func chmod(info Info, perm Perm) error {
	err := info.setMode(perm)
	if errors.Is(err, unix.ELOOP) {
		return fmt.Errorf("%s became a link while its mode was being changed: %w", info.Path, err)
	}
	return pathError("chmod", info.Path, err)
}

func pathError(operation, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: operation, Path: path, Err: err}
}

// Asks reports whether any attribute is wanted at all.
func (w Wanted) Asks() bool {
	return w.Mode.Given() || w.Owner+w.Group+w.Attributes != "" || w.labelParts() != [4]string{}
}

// Nothing returns the attributes that leave everything to the system's defaults.
func (w Wanted) Nothing() Wanted { return Wanted{node: w.node, uid: keep, gid: keep} }

// OrOwner returns w with this owner and this group where it asks for none.
func (w Wanted) OrOwner(uid, gid int) Wanted {
	if w.uid == keep {
		w.uid = uid
		w.Owner = strconv.Itoa(uid)
	}
	if w.gid == keep {
		w.gid = gid
		w.Group = strconv.Itoa(gid)
	}
	return w
}

// WithoutFlags is for a file that is yet to be renamed, which an immutable one cannot be.
func (w Wanted) WithoutFlags() Wanted {
	w.flags = flagEdit{}
	return w
}
