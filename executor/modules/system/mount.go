package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type mountArgs struct {
	Path      string `arg:"path,required,path" alias:"name" doc:"The mount point."`
	State     string `arg:"state,required" choices:"absent,absent_from_fstab,mounted,present,unmounted,remounted,ephemeral" doc:"mounted and absent concern both fstab and the kernel, present and absent_from_fstab only fstab, and the rest only the kernel."`
	Src       string `arg:"src,path" doc:"The device or other source."`
	FSType    string `arg:"fstype" doc:"The type of the file system."`
	Opts      string `arg:"opts" secretif:"opts_no_log=true" doc:"Its options, joined by commas."`
	OptsNoLog bool   `arg:"opts_no_log" default:"false" doc:"Make a secret of opts."`
	Dump      string `arg:"dump" default:"0" doc:"The fifth field of fstab."`
	Passno    string `arg:"passno" default:"0" doc:"The sixth."`
	Boot      bool   `arg:"boot" default:"true" doc:"Mount it at boot."`
	Fstab     string `arg:"fstab" doc:"The file to use instead of /etc/fstab."`
	Backup    bool   `arg:"backup" default:"false" doc:"Keep the old fstab beside the new."`
}

func mount() module.Module {
	return module.New("mount", planMount).Documented(module.Doc{
		Summary:  "Mount a file system, and keep it in fstab.",
		Examples: "- mount: {path: /srv, src: LABEL=data, fstype: ext4, state: mounted}\n",
		Returns: []module.Return{
			returns.Text("name", "The mount point."),
			returns.Text("src", "As given."),
			returns.Text("fstype", "As given."),
			returns.Text("opts", "The options."),
			returns.Text("fstab", "The file."),
			returns.Text("backup_file", "Where the old one was saved."),
		},
	})
}

var escapeField = strings.NewReplacer(`\`, `\134`, " ", `\040`, "\t", `\011`)

// mountedAt returns the source of what is mounted at path, or "".
func mountedAt(path string) (source string) {
	resolved, _ := filepath.EvalSymlinks(path) // Nothing is mounted on what does not exist.
	for _, line := range conffile.LinesOf("/proc/self/mounts") {
		if fields := strings.Fields(line); len(fields) > 1 && fields[1] == escapeField.Replace(resolved) {
			source = fields[0]
		}
	}
	return source
}

// editTable also reports whether the source or the type of an existing entry changes.
func (a mountArgs) editTable(lines []string) (edited []string, replaced bool) {
	entry := []string{a.Src, a.Path, a.FSType, a.Opts, a.Dump, a.Passno}
	for i, field := range entry {
		entry[i] = escapeField.Replace(field)
	}
	bySource := a.Src != "" && (a.Path == "none" || a.Path == "swap" || strings.HasPrefix(a.State, "absent"))
	ours := func(line string) bool {
		fields := strings.Fields(line)
		return len(fields) >= 4 && line[0] != '#' && filepath.Clean(fields[1]) == filepath.Clean(entry[1]) &&
			(!bySource || fields[0] == entry[0])
	}
	if strings.HasPrefix(a.State, "absent") {
		return slices.DeleteFunc(lines, ours), false
	}
	if at := slices.IndexFunc(lines, ours); at >= 0 {
		old := append(strings.Fields(lines[at]), "0", "0")[:6]
		replaced = old[0] != entry[0] || old[2] != entry[2]
		if slices.Equal(old, entry) {
			return lines, false
		}
	}
	return setLine(lines, strings.Join(entry, " "), ours), replaced
}

// hidePasswords masks those of CIFS and Ceph in a table, since a diff shows the entries around the one that changes.
func hidePasswords(node *module.Node, table string) {
	for option := range strings.FieldsFuncSeq(table, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		name, password, _ := strings.Cut(option, "=")
		if slices.Contains([]string{"pass", "password", "password2", "secret"}, name) && password != "" {
			module.Hide(node, password)
		}
	}
}

func planMount(ctx context.Context, node *module.Node, args mountArgs) (plan module.Plan, err error) {
	if slices.Contains([]string{"mounted", "present", "ephemeral"}, args.State) &&
		(args.Src == "" || args.FSType == "") {
		return plan, fmt.Errorf("state %s needs src and fstype", args.State)
	}
	if err := cmp.Or(runcmd.Operands("path and src", args.Path, args.Src),
		runcmd.OneLine("a field of fstab", args.FSType, args.Opts, args.Dump, args.Passno)); err != nil {
		return plan, err
	}
	given := args.Opts
	args.Opts = cmp.Or(given, "defaults")
	if !args.Boot && !slices.Contains(strings.Split(args.Opts, ","), "noauto") {
		args.Opts += ",noauto"
	}
	file, err := conffile.Edit(ctx, node, cmp.Or(args.Fstab, "/etc/fstab"))
	if err != nil {
		return plan, err
	}
	replaced := false
	file.Backup = args.Backup
	if !slices.Contains([]string{"unmounted", "remounted", "ephemeral"}, args.State) {
		var lines []string
		lines, replaced = args.editTable(conffile.Lines(file.Text))
		plan, err = file.WriteLines(ctx, lines)
		if err != nil {
			return plan, err
		}
		if plan.Changes() && module.Diffing(node) {
			hidePasswords(node, file.Text)
		}
	}
	kernel, err := args.planKernel(node, given, plan.Changes(), replaced)
	if args.State == "mounted" && plan.Changes() && kernel.Changes() {
		// An entry that does not mount could stop the next boot.
		steps := kernel
		kernel = module.Change("mount %s", args.Path).By(func(ctx context.Context) error {
			if err := module.Apply(ctx, steps); err != nil {
				return errors.Join(err, file.Restore(context.WithoutCancel(ctx)))
			}
			return nil
		})
	}
	return plan.And(kernel).Reporting(func(bool) (*value.Map, error) {
		return returns.Texts("name", args.Path, "src", args.Src, "fstype", args.FSType, "opts", args.Opts,
			"dump", args.Dump, "passno", args.Passno, "fstab", file.Old.Path, "backup_file", file.BackupPath,
			"boot", map[bool]string{true: "yes", false: "no"}[args.Boot]), nil
	}), err
}

func (a mountArgs) planKernel(
	node *module.Node, givenOptions string, edited, replaced bool,
) (plan module.Plan, err error) {
	table := runcmd.Option("-T", a.Fstab)
	source := mountedAt(a.Path)
	unmount := module.Change("unmount %s", a.Path).By(runcmd.Step(node, "umount", a.Path))
	argv := slices.Concat([]string{"mount"}, table, []string{a.Path})
	if a.State == "ephemeral" {
		argv = []string{"mount", "-t", a.FSType, "-o", a.Opts, a.Src, a.Path}
	}
	attach := module.Change("mount %s", a.Path).On(a.Path).By(func(ctx context.Context) error {
		if !conffile.Exists(a.Path) {
			if err := os.MkdirAll(a.Path, 0o777); err != nil {
				return err
			}
		}
		return runcmd.Step(node, argv...)(ctx)
	})
	remount := module.Change("remount %s", a.Path).
		By(runcmd.Step(node, slices.Concat([]string{"mount"}, table,
			[]string{"-o", strings.TrimSuffix("remount,"+givenOptions, ","), a.Path})...))
	device, _ := filepath.EvalSymlinks(a.Src) // Not every source is a path.
	switch {
	case a.State == "present" || a.State == "absent_from_fstab":
	case a.State == "absent" || a.State == "unmounted":
		if source != "" {
			plan = unmount
		}
		if entries, err := os.ReadDir(a.Path); a.State == "absent" && err == nil &&
			(source != "" || edited && len(entries) == 0) {
			plan = plan.And(module.Change("remove directory %s", a.Path).On(a.Path).By(func(context.Context) error {
				if err := syscall.Rmdir(a.Path); !errors.Is(err, syscall.ENOTEMPTY) {
					return err
				}
				return nil // The files that the mount had hidden stay.
			}))
		}
	case source == "":
		plan = attach
	case a.State == "ephemeral" && source != escapeField.Replace(a.Src) && source != device &&
		!strings.Contains(a.Opts, "bind") && !strings.HasPrefix(source, "/dev/loop"):
		return plan, fmt.Errorf("%s is already mounted from %s; unmount it first", a.Path, source)
	case replaced:
		plan = unmount.And(attach)
	case edited || a.State != "mounted":
		plan = remount
	}
	return plan, nil
}
