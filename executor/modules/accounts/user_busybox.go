package accounts

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
)

var passwdFields = []string{"name", "password", "uid", "group", "comment", "home", "shell"}

// onBusyBox reports whether the node lacks the shadow tools, as Alpine does.
func onBusyBox(node *module.Node) bool {
	return !runcmd.Has(node, "useradd") && runcmd.Has(node, "busybox")
}

func needsShadow(what string) error {
	return &module.Missing{
		Err:  fmt.Errorf("BusyBox cannot %s; install the package shadow first", what),
		What: "package shadow",
		Then: what,
	}
}

// editRecords stands in for usermod, groupmod and chage, which BusyBox lacks.
// It sets fields, by their index, in each line whose field at key is wanted.
func editRecords(
	node *module.Node, path string, key int, wanted string, set map[int]string,
) func(context.Context) error {
	return func(ctx context.Context) error {
		file, err := conffile.Read(node, path)
		if err != nil {
			return err
		}
		lines := conffile.Lines(file.Text)
		found := false
		for i, line := range lines {
			fields := strings.Split(line, ":")
			if len(fields) <= key || fields[key] != wanted {
				continue
			}
			found = true
			for index, setting := range set {
				if strings.ContainsAny(setting, ":\r\n") {
					return fmt.Errorf("%q cannot stand in %s, for it has a colon or a line break", setting, path)
				}
				fields = append(fields, slices.Repeat([]string{""}, max(0, index+1-len(fields)))...)
				fields[index] = setting
			}
			lines[i] = strings.Join(fields, ":")
		}
		if !found && key == 0 {
			return fmt.Errorf("%s has no line for %s", path, wanted)
		}
		plan, err := file.WriteLines(ctx, lines)
		if err != nil {
			return err
		}
		return module.Apply(ctx, plan)
	}
}

// checkBusyBox refuses what neither BusyBox's programs nor an edit of the files can do.
func (u *userTask) checkBusyBox(exists bool) error {
	switch {
	case !onBusyBox(u.node):
	case !exists && (u.UIDMin != nil || u.UIDMax != nil || u.Umask != "" || u.SEUser != ""):
		return needsShadow("apply uid_min, uid_max, umask or seuser")
	case exists && u.UID != nil && *u.UID != u.have.ID:
		return needsShadow("give a user and its files another uid")
	case exists && u.MoveHome && u.Home != "" && u.Home != u.have.Home:
		return needsShadow("move a home directory")
	}
	return nil
}

// groupNamed returns the name that /etc/group has for a gid, or "".
func groupNamed(gid int) string {
	for _, line := range conffile.LinesOf("/etc/group") {
		if fields := strings.Split(line, ":"); len(fields) == 4 && fields[2] == strconv.Itoa(gid) {
			return fields[0]
		}
	}
	return ""
}
