package lint

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

func (l *linter) checkCommands() {
	results := map[string]bool{}
	readsResult := func(s step, template playbook.Analysable) bool {
		return slices.ContainsFunc(l.variables(s, template), func(name string) bool { return results[name] })
	}
	for _, s := range l.steps {
		conditions := s.When
		for _, outer := range s.around {
			conditions = slices.Concat(conditions, outer.When)
		}
		decided := slices.ContainsFunc(conditions, func(e *jinja.Expr) bool { return readsResult(s, e) })
		guarded := s.guarded || s.Guards != nil || s.arg("creates", "removes") != nil || s.ChangedWhen != nil
		if s.isCommand() && !s.inHandler && !guarded && !decided {
			cure := "say what proves it done with creates, not_if or only_if, or set changed_when: false if it only reads"
			if target := redirection(s); target != "" {
				cure = fmt.Sprintf("add `creates: %q`, or another guard", target)
			}
			l.report(unguardedCommand, s.Pos, s.Node, "this command runs, and counts as a change, every time", cure)
		}
		for _, name := range s.registers() {
			results[name] = true
		}
		if s.is("set_fact") {
			for name, v := range s.Args.All() {
				playbook.EachTemplate(v,
					func(template playbook.Analysable) { results[name] = results[name] || readsResult(s, template) })
			}
		}
	}
}

var redirects = regexp.MustCompile(
	`\{\{.*?\}\}|'[^']*'|"[^"]*"|2>>?|(?:>>?|\|\s*tee(?:\s+-a)?\s)\s*["']?((?:\{\{.*?\}\}|[^\s;&|<>()"'])+)`)

// redirection returns the last file that a shell command writes its output to, as written.
func redirection(s step) (target string) {
	if line := s.arg("cmd"); line != nil && s.is("shell", "raw") {
		for _, match := range redirects.FindAllStringSubmatch(value.String(line), -1) {
			if match[1] != "" && !strings.HasPrefix(match[1], "/dev/") {
				target = match[1]
			}
		}
	}
	return target
}

// managed lists the paths that a step may create, change or remove on its node.
func (l *linter) managed(s step) []string {
	if !s.IsResource() || s.is("tempfile") {
		return nil
	}
	paths := slices.Concat(l.paths(s, s.arg("dest", "path")), l.paths(s, s.arg("creates", "removes")))
	if s.is("file", "lineinfile") {
		paths = append(paths, l.paths(s, s.arg("name", "destfile"))...)
	}
	if target := redirection(s); target != "" {
		paths = append(paths, l.paths(s, jinja.Defer(target, s.Pos))...)
	}
	for _, guard := range s.Guards {
		if guard.Keyword == "creates" || guard.Keyword == "removes" {
			paths = append(paths, l.paths(s, guard.Value)...)
		}
	}
	return paths
}

// observation is a registered stat, and the task that has changed its path since, if any.
type observation struct {
	paths     []string
	staleBy   *playbook.Task
	stalePath string
	takenBy   *playbook.Task
}

func (l *linter) checkEvaluationOrder() {
	managers := map[string]step{}
	observations := map[string]*observation{}
	for _, s := range l.steps {
		s.Templates(func(template playbook.Analysable) { l.checkControlPlaneReads(s, template, managers) })
		if s.Loop != nil && s.Loop.Lookup == "file" {
			l.checkManaged(s, s.Loop.Items.Pos, l.literalPaths(s, s.Loop.Items.Value), managers)
		}
		s.Templates(func(template playbook.Analysable) {
			// Showing an old stat decides nothing.
			if condition, _ := template.(*jinja.Expr); !s.is("debug") || slices.Contains(s.When, condition) {
				l.checkStaleness(s, template, observations)
			}
		})
		for name, v := range s.Args.All() {
			playbook.EachTemplate(v, func(template playbook.Analysable) {
				for _, read := range l.variables(s, template) {
					if s.is("set_fact") && observations[read] != nil {
						observations[name] = observations[read]
					}
				}
			})
		}
		for _, path := range l.managed(s) {
			managers[path] = s
			for _, o := range observations {
				if slices.Contains(o.paths, path) && o.staleBy == nil {
					o.staleBy, o.stalePath = s.Task, path
				}
			}
		}
		for _, name := range s.registers() {
			delete(observations, name)
			if s.is("stat") {
				observations[name] = &observation{paths: l.paths(s, s.arg("path", "dest", "name")), takenBy: s.Task}
			}
		}
	}
}

const guardCure = "decide with a guard, such as `only_if: {exists: PATH}`, which the node answers when the task's turn comes"

func (l *linter) checkControlPlaneReads(s step, template playbook.Analysable, managers map[string]step) {
	pathTests := []string{"exists", "link_exists", "file", "is_file", "directory", "is_dir", "link", "is_link"}
	l.reach(s, template, func(uses jinja.Uses) {
		tests := slices.DeleteFunc(slices.Clone(uses.Tests),
			func(ref jinja.Ref) bool { return !slices.Contains(pathTests, ref.Name) })
		reads := slices.DeleteFunc(slices.Clone(uses.Lookups), func(ref jinja.Ref) bool { return ref.Name != "file" })
		for _, ref := range slices.Concat(tests, reads) {
			for _, operand := range ref.Args {
				l.checkManaged(s, template.Pos(), l.paths(s, operand), managers)
			}
		}
	})
}

func (l *linter) checkManaged(s step, pos source.Pos, paths []string, managers map[string]step) {
	for _, path := range paths {
		// What a task delegates to the control plane is there to be read.
		if manager, ok := managers[path]; ok && manager.DelegateTo == nil {
			l.report(
				earlyEvaluation,
				pos,
				s.Node,
				fmt.Sprintf("this looks at %s on the control plane, but the task at %s manages it on the node", path,
					manager.Pos),
				guardCure,
			)
		}
	}
}

// literalPaths is paths for the terms of a step's own loop.
func (l *linter) literalPaths(s step, terms value.Value) (paths []string) {
	unlooped := *s.Task
	unlooped.Loop, s.Task = nil, &unlooped
	list, isList := terms.(value.List)
	if !isList {
		list = value.List{terms}
	}
	for _, term := range list {
		paths = append(paths, l.paths(s, term)...)
	}
	return paths
}

func (l *linter) checkStaleness(s step, template playbook.Analysable, observations map[string]*observation) {
	for _, name := range l.variables(s, template) {
		if o := observations[name]; o != nil && o.staleBy != nil {
			l.report(
				earlyEvaluation,
				template.Pos(),
				s.Node,
				fmt.Sprintf("%s comes from the stat at %s, before the task at %s changed %s", name, o.takenBy.Pos,
					o.staleBy.Pos, o.stalePath),
				guardCure,
			)
		}
	}
}
