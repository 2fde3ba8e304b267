package runner_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/compile/lint"
	"github.com/musterfleet/muster/controlplane/internal/compile/lookahead"
	"github.com/musterfleet/muster/controlplane/internal/compile/outline"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/executor/modules"
	"github.com/musterfleet/muster/proto/mask"
)

// compile takes a playbook through all that reads a plan without running it.
// Whatever is wrong with it must come out as errors that have a place.
func compile(t *testing.T, dir, text string) {
	// Compiling renders the names of imports, and a lookup in one could run anything.
	if strings.Contains(text, "lookup") || strings.Contains(text, "q(") || strings.Contains(text, "query") {
		return
	}
	root, err := yaml.Parse(&source.File{Path: "play.yml", Text: text})
	if err != nil {
		return
	}
	defer func() {
		if fault := recover(); fault != nil {
			t.Errorf("on %s", text)
			panic(fault)
		}
	}()
	session, err := runner.Open(runner.Linked{Modules: modules.All()},
		runner.Request{Secrets: mask.NewSet(), Sink: report.Fanout{}})
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	plan, err := session.Compiler.CompileText(root, dir)
	for _, fault := range source.Split(err) {
		if fault.Pos.Line == 0 || fault.Message == "" {
			t.Errorf("%s: the error %q has no place", text, fault)
		}
	}
	ahead := lookahead.Look(t.Context(), session.Compiler, session.Engine(), plan)
	lint.Run(session.Compiler, plan, ahead, source.Split(err))
	if err == nil {
		described := outline.New(context.Background(), session.Engine(), plan, ahead, plan.Warnings)
		if described.Text() == "" || described.Mermaid() == "" {
			t.Errorf("%s has no outline", text)
		}
	}
}

func TestAnyShapeUnderAnyKeywordCompilesOrIsExplained(t *testing.T) {
	play, block, task := playbook.Keywords()
	actions := []string{
		"copy",
		"shell",
		"debug",
		"assert",
		"set_fact",
		"meta",
		"template",
		"stat",
		"include_tasks",
		"import_tasks",
		"include_role",
		"import_role",
		"include",
		"with_items",
		"nothing",
	}
	shapes := []string{
		"null",
		"1",
		"yes",
		`""`,
		"x",
		`"a=b c"`,
		`"{{ x }}"`,
		`"{{ x"`,
		"[]",
		"[x, null]",
		"[[1]]",
		"[{}]",
		"[{name: x}]",
		"{}",
		"{a: null}",
		"{name: [x]}",
		"{file: {a: b}}",
		"{module: null}",
		"{apply: 1}",
		"{handler: {}}",
		"{exists: []}",
		"!unsafe x",
		"2024-01-01",
		"!vault x",
	}
	random := rand.New(rand.NewPCG(3, 4))
	dir := t.TempDir()
	entries := func(names []string, most int) (text string) {
		for range random.IntN(most + 1) {
			text += names[random.IntN(len(names))] + ": " + shapes[random.IntN(len(shapes))] + ", "
		}
		return text
	}
	for range 2000 {
		one := "{" + entries(actions, 1) + entries(slices.Concat(task, actions), 2) + "}"
		section := []string{"tasks: [" + one, "handlers: [" + one, "tasks: [{block: [" + one + "], " + entries(block, 1) + "}"}[random.IntN(3)]
		compile(t, dir, "- {hosts: all, "+section+"], "+entries(append(play, "import_playbook"), 1)+"}")
	}
}

func FuzzCompile(f *testing.F) {
	f.Add(
		"- hosts: all\n  tasks:\n    - shell: a chdir=b\n      not_if: [c, {exists: d}]\n      notify: [{handler: h, timing: before}]\n  handlers: [{name: h, action: debug msg=x}]\n")
	f.Add(
		"- {hosts: x, roles: [{role: r, when: y}], vars_prompt: [{name: n}], tasks: [{block: [include_tasks: f], rescue: []}]}")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) { compile(t, dir, text) })
}
