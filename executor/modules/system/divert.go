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
	"github.com/musterfleet/muster/proto/value"
)

type divertArgs struct {
	Path   string `arg:"path,required,path" doc:"The file that packages must leave alone."`
	State  string `arg:"state" default:"present" choices:"absent,present" doc:"Whether it must be diverted."`
	Holder string `arg:"holder" doc:"The package whose own copy is not diverted. Left out, or as LOCAL, that is none."`
	Divert string `arg:"divert,path" doc:"Where the packages' copy goes. Left out, it is path with .distrib added."`
	Rename bool   `arg:"rename" default:"false" doc:"Move the file aside when the diversion is added, and back when it is removed."`
	Force  bool   `arg:"force" default:"false" doc:"Let rename replace a file that is in the way."`
}

func dpkgDivert() module.Module {
	return module.New("dpkg_divert", planDivert).Documented(module.Doc{
		Summary:  "Have dpkg install a package's file under another name.",
		Examples: "- dpkg_divert: {path: /etc/screenrc, rename: true}\n",
		Returns: []module.Return{
			returns.Doc("diversion", value.TypeMap, "Its path, state, holder and divert."),
			returns.Doc("commands", value.TypeList, "The commands that bring it about."),
			returns.Doc("messages", value.TypeList, "What they printed."),
		},
	})
}

const (
	divertProgram = "dpkg-divert"
	localHolder   = "LOCAL"
)

// diversion is what dpkg does with a path. The zero diversion is none.
type diversion struct{ holder, divert string }

func (d diversion) exists() bool { return d != diversion{} }

func (d diversion) values(path string) *value.Map {
	if d.exists() {
		return returns.Texts("path", path, "state", "present", "divert", d.divert, "holder", d.holder)
	}
	return returns.Texts("path", path, "state", "absent").Set("divert", value.Null{}).Set("holder", value.Null{})
}

func (d diversion) line(path string) string {
	if !d.exists() {
		return ""
	}
	return fmt.Sprintf("%s goes to %s (%s)\n", path, d.divert, d.holder)
}

// divertTask is one call of the module.
type divertTask struct {
	divertArgs
	node            *module.Node
	current, wanted diversion
	// noRename is empty for a dpkg before 1.19.1, which lacks the option.
	noRename []string
	messages []string
}

func (t *divertTask) observe(ctx context.Context) error {
	usage, err := runcmd.Output(ctx, t.node, divertProgram, "--help")
	if err != nil {
		return err
	}
	t.noRename = runcmd.Flag(strings.Contains(usage, "--no-rename"), "--no-rename")
	holder, err := runcmd.Output(ctx, t.node, divertProgram, "--listpackage", t.Path)
	if err != nil || holder == "" {
		return err
	}
	divert, err := runcmd.Output(ctx, t.node, divertProgram, "--truename", t.Path)
	t.current = diversion{holder: strings.TrimSuffix(holder, "\n"), divert: strings.TrimSuffix(divert, "\n")}
	return err
}

// words returns the arguments that add a diversion, or remove whichever there is.
func (t *divertTask) words(d diversion, rename bool) []string {
	words := t.noRename
	if rename {
		words = []string{"--rename"}
	}
	if !d.exists() {
		return slices.Concat(words, []string{"--remove", t.Path})
	}
	holder := []string{"--package", d.holder}
	if d.holder == localHolder {
		holder = []string{"--local"}
	}
	divert := runcmd.Flag(t.Divert != "" || d != t.wanted, "--divert", d.divert)
	return slices.Concat(words, holder, divert, []string{"--add", t.Path})
}

func (t *divertTask) run(ctx context.Context, words ...string) error {
	said, err := runcmd.Output(ctx, t.node, append([]string{divertProgram}, words...)...)
	if err == nil {
		t.messages = append(t.messages, strings.TrimSpace(said))
	}
	return err
}

func planDivert(ctx context.Context, node *module.Node, args divertArgs) (plan module.Plan, err error) {
	t := &divertTask{divertArgs: args, node: node}
	if args.State == "present" {
		t.wanted.holder = cmp.Or(args.Holder, localHolder)
		t.wanted.divert = cmp.Or(args.Divert, args.Path+".distrib")
	}
	badDivert := t.wanted.exists() && (!filepath.IsAbs(t.wanted.divert) || args.Divert == args.Path)
	if !filepath.IsAbs(args.Path) || badDivert {
		return plan, errors.New("path and divert must be absolute, and differ")
	}
	if err := runcmd.Operands("path, holder and divert", args.Path, args.Holder, args.Divert); err != nil {
		return plan, err
	}
	if err := node.Lock(ctx, "/var/lib/dpkg/diversions"); err != nil {
		return plan, err
	}
	if err := t.observe(ctx); err != nil {
		return plan, err
	}
	switch {
	case t.current == t.wanted:
	case t.replaces():
		plan = module.Change("divert %s to %s for %s instead", t.Path, t.wanted.divert, t.wanted.holder).By(t.replace)
	default:
		plan, err = t.planAddOrRemove()
	}
	plan = plan.Showing(conffile.Diff("diversions", t.current.line(t.Path), t.wanted.line(t.Path)))
	plan = plan.ReturningDiff(func(asked bool, _ value.List) value.Value {
		if !asked {
			return value.NewMap(0)
		}
		return value.NewMap(2).Set("before", t.current.values(t.Path)).Set("after", t.wanted.values(t.Path))
	})
	return plan.Reporting(func(bool) (*value.Map, error) { return t.report(ctx) }), err
}

func (t *divertTask) replaces() bool {
	return t.current.exists() && t.wanted.exists() && t.current != t.wanted
}

func (t *divertTask) planAddOrRemove() (module.Plan, error) {
	plan := module.Change("divert %s to %s", t.Path, t.wanted.divert)
	from, to := t.Path, t.wanted.divert
	if !t.wanted.exists() {
		plan = module.Change("remove the diversion of %s", t.Path)
		from, to = t.current.divert, t.Path
	}
	source, sourceErr := os.Lstat(from)
	obstacle, obstacleErr := os.Lstat(to)
	blocked := t.Rename && sourceErr == nil && obstacleErr == nil && !os.SameFile(source, obstacle)
	if blocked && !t.Force {
		return plan, &module.Failure{
			Message: "Set 'force' param to True to force renaming of files.",
			Values:  value.NewMap(1).Set("diversion", t.current.values(t.Path)),
		}
	}
	return plan.On(to).By(func(ctx context.Context) error {
		words := t.words(t.wanted, t.Rename)
		err := t.run(ctx, words...)
		// The file goes only if it is all that dpkg objects to.
		if err == nil || !blocked || !strings.Contains(err.Error(), "rename involves overwriting") {
			return err
		}
		if err := os.Remove(to); err != nil {
			return err
		}
		return t.run(ctx, words...)
	}), nil
}

// replace takes two commands, since dpkg cannot change a diversion.
func (t *divertTask) replace(ctx context.Context) error {
	if err := t.run(ctx, t.words(diversion{}, false)...); err != nil {
		return err
	}
	if err := t.run(ctx, t.words(t.wanted, false)...); err != nil {
		return errors.Join(err, t.run(context.WithoutCancel(ctx), t.words(t.current, false)...))
	}
	if conffile.Exists(t.current.divert) && !conffile.Exists(t.wanted.divert) {
		if err := os.Rename(t.current.divert, t.wanted.divert); err != nil {
			t.node.Warn("the diverted file was not moved: %v", err)
		}
	}
	return nil
}

func (t *divertTask) report(ctx context.Context) (*value.Map, error) {
	program, err := t.node.LookPath(divertProgram)
	if err != nil {
		return nil, err
	}
	steps := []diversion{t.wanted}
	if t.replaces() {
		steps = []diversion{{}, t.wanted}
	}
	var commands []string
	for _, step := range steps {
		commands = append(commands, program+" "+strings.Join(t.words(step, t.Rename && !t.replaces()), " "))
	}
	if t.messages == nil {
		// With --rename, even a test would write beside the file.
		err = t.run(ctx, append([]string{"--test"}, t.words(steps[0], false)...)...)
		t.messages = append(t.messages, runcmd.Flag(t.replaces(), "Running in check mode")...)
	}
	values := value.NewMap(3).Set("diversion", t.wanted.values(t.Path))
	return values.Set("commands", value.Texts(commands)).Set("messages", value.Texts(t.messages)), err
}
