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

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

type sysctlArgs struct {
	Name         string      `arg:"name,required" alias:"key" doc:"The setting, such as vm.swappiness."`
	Value        value.Value `arg:"value" alias:"val" doc:"Its value. A boolean becomes 1 or 0."`
	State        string      `arg:"state" default:"present" choices:"present,absent" doc:"Whether the file must have it."`
	File         string      `arg:"sysctl_file,path" default:"/etc/sysctl.conf" doc:"The file."`
	Reload       bool        `arg:"reload" default:"true" doc:"Load the file into the kernel when either differs."`
	Set          bool        `arg:"sysctl_set" default:"false" doc:"Give the kernel this one value if it has another."`
	IgnoreErrors bool        `arg:"ignoreerrors" default:"false" doc:"Accept settings that the kernel does not know."`
}

func sysctl() module.Module {
	return module.New("sysctl", planSysctl).Documented(module.Doc{
		Summary:  "Keep a setting of the kernel in a file, and load it.",
		Examples: "- sysctl: {name: vm.swappiness, value: 10}\n",
		Returns:  []module.Return{returns.Text("name", "As given.")},
	})
}

func (a sysctlArgs) setting() string {
	text := strings.TrimSpace(value.String(a.Value))
	switch strings.ToLower(text) {
	case "y", "yes", "on", "true", "t":
		return "1"
	case "n", "no", "off", "false", "f":
		return "0"
	}
	return text
}

// kernelPath swaps dots and slashes, so that the name of an interface may hold a dot.
func kernelPath(name string) string {
	if at := strings.IndexAny(name, "./"); at >= 0 && name[at] == '.' {
		name = strings.NewReplacer(".", "/", "/", ".").Replace(name)
	}
	return filepath.Join("/proc/sys", filepath.Clean("/"+name))
}

func planSysctl(ctx context.Context, node *module.Node, args sysctlArgs) (plan module.Plan, err error) {
	name := strings.TrimSpace(args.Name)
	setting := args.setting()
	present := args.State == "present"
	if name == "" || strings.Contains(name, "=") || present && (args.Value == nil || setting == "") {
		return plan, errors.New("give a name without =, and a value unless state is absent")
	}
	if err := cmp.Or(runcmd.Operands("name", name), runcmd.OneLine("value", setting),
		runcmd.Operands("sysctl_file", args.File)); err != nil {
		return plan, err
	}
	file, err := conffile.Edit(ctx, node, args.File)
	if err != nil {
		return plan, err
	}
	var kept []string
	lines := conffile.Lines(file.Text)
	sets := func(line string) bool { key, _, _ := strings.Cut(line, "="); return strings.TrimSpace(key) == name }
	for _, line := range lines {
		if _, old, _ := strings.Cut(line, "="); sets(line) {
			kept = strings.Fields(old)
		}
	}
	if !present {
		lines = slices.DeleteFunc(lines, sets)
	} else if !slices.Equal(kept, strings.Fields(setting)) {
		lines = setLine(lines, name+"="+setting, sets)
	}
	plan, err = file.WriteLines(ctx, lines)
	if err != nil {
		return plan, err
	}
	live, unreadable := os.ReadFile(kernelPath(name))
	differs := present && !slices.Equal(strings.Fields(string(live)), strings.Fields(setting)) &&
		(unreadable == nil || !args.IgnoreErrors && errors.Is(unreadable, os.ErrNotExist))
	run := func(words ...string) func(context.Context) error {
		return runcmd.Step(node, slices.Concat([]string{"sysctl"}, runcmd.Flag(args.IgnoreErrors, "-e"), words)...)
	}
	if args.Reload && (plan.Changes() || differs && !args.Set) {
		plan = plan.And(module.Change("load %s", args.File).By(run("-p", args.File)))
	}
	if args.Set && differs { // First, so that a value which the kernel refuses is not kept for the next boot.
		plan = module.Change("set %s to %s", name, setting).By(run("-w", name+"="+setting)).And(plan)
	}
	return plan.Returning(returns.Texts("name", name)), nil
}

type modprobeArgs struct {
	Name       string `arg:"name,required" doc:"The kernel module."`
	State      string `arg:"state" default:"present" choices:"absent,present" doc:"Whether it must be loaded."`
	Params     string `arg:"params" doc:"Its parameters."`
	Persistent string `arg:"persistent" default:"disabled" choices:"disabled,absent,present" doc:"Whether it must be loaded at boot, with those parameters. disabled leaves that alone."`
}

func modprobe() module.Module {
	return module.New("modprobe", planModprobe).Documented(module.Doc{
		Summary:  "Load or unload a kernel module.",
		Examples: "- modprobe: {name: br_netfilter, persistent: present}\n",
		Returns: []module.Return{
			returns.Text("name", "As given."),
			returns.Text("params", "As given."),
			returns.Text("state", "As given."),
		},
	})
}

func underscored(name string) string { return strings.ReplaceAll(name, "-", "_") }

func builtIn(name string) bool {
	release := strings.Join(conffile.LinesOf("/proc/sys/kernel/osrelease"), "")
	return slices.ContainsFunc(conffile.LinesOf("/lib/modules/"+release+"/modules.builtin"), func(path string) bool {
		return underscored(filepath.Base(path)) == underscored(name)+".ko"
	})
}

func planModprobe(ctx context.Context, node *module.Node, args modprobeArgs) (plan module.Plan, err error) {
	params, err := shellwords.Split(args.Params)
	if err := cmp.Or(err, runcmd.FileName("name", args.Name), runcmd.Operands("params", params...),
		node.Lock(ctx, "/etc/modprobe.d")); err != nil {
		return plan, err
	}
	switch loaded := conffile.Exists("/sys/module/"+underscored(args.Name)) || builtIn(args.Name); {
	case args.State == "present" && !loaded:
		plan = module.Change("load module %s", args.Name).
			By(runcmd.Step(node, append([]string{"modprobe", args.Name}, params...)...))
	case args.State == "absent" && loaded:
		plan = module.Change("unload module %s", args.Name).By(runcmd.Step(node, "modprobe", "-r", args.Name))
	}
	plan = plan.Returning(returns.Texts("name", args.Name, "params", args.Params, "state", args.State))
	if args.Persistent == "disabled" {
		return plan, nil
	}
	var options []string
	for _, param := range params {
		options = append(options, "options "+args.Name+" "+param)
	}
	loading, err := args.persist(ctx, node, "/etc/modules-load.d", args.Name, []string{args.Name})
	if err != nil {
		return plan, err
	}
	settings, err := args.persist(ctx, node, "/etc/modprobe.d", "options "+args.Name, options)
	return plan.And(loading, settings), err
}

// persist makes the lines of dir's files that start with prefix the wanted ones. Others become comments.
func (a modprobeArgs) persist(
	ctx context.Context, node *module.Node, dir, prefix string, wanted []string,
) (plan module.Plan, err error) {
	if a.Persistent == "absent" {
		wanted = nil
	}
	own := fmt.Sprintf("%s/%s.conf", dir, a.Name)
	paths, _ := filepath.Glob(dir + "/*.conf")
	for _, path := range append(slices.DeleteFunc(paths, func(path string) bool { return path == own }), own) {
		file, err := conffile.Read(node, path)
		if err != nil {
			return plan, err
		}
		lines := conffile.Lines(file.Text)
		for i, line := range lines {
			line = strings.Join(strings.Fields(line), " ")
			if at := slices.Index(wanted, line); at >= 0 {
				wanted = slices.Delete(wanted, at, at+1)
			} else if strings.HasPrefix(line+" ", prefix+" ") {
				lines[i] = "#" + lines[i]
			}
		}
		write, err := file.WriteLines(ctx, append(lines, runcmd.Flag(path == own, wanted...)...))
		plan = plan.And(write)
		if err != nil {
			return plan, err
		}
	}
	return plan, nil
}
