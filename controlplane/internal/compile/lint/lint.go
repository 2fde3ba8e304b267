// Package lint finds, without running anything, what keeps a playbook from
// converging or lets its secrets out.
package lint

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/lookahead"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
)

// Rule is one kind of finding.
type Rule struct{ ID, Summary string }

// The rules.
var (
	compileError    = Rule{"compile-error", "The playbook cannot be run as it is."}
	earlyEvaluation = Rule{
		"early-evaluation",
		"A decision about a path is taken before, or away from, the task that manages it.",
	}
	secretInArgv = Rule{
		"secret-in-argv",
		"A secret is in a command's arguments, which every user of the node can read.",
	}
	unguardedCommand   = Rule{"unguarded-command", "A command runs, and counts as a change, every time."}
	unknownHandler     = Rule{"unknown-handler", "A task notifies a name that no handler answers."}
	unregisteredSecret = Rule{"unregistered-secret", "A variable is named like a secret, and nothing registers it."}
)

// Rules lists them all.
func Rules() []Rule {
	return []Rule{compileError, earlyEvaluation, secretInArgv, unguardedCommand, unknownHandler, unregisteredSecret}
}

// Finding is one thing to mend.
type Finding struct {
	Rule    string `json:"rule"`
	File    string `json:"file"`
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Message string `json:"message"`
	Cure    string `json:"cure"`
}

// step is a task, with what its surroundings say about it.
type step struct {
	*playbook.Task
	play *playbook.Play
	// guarded is set when a block, an include or a custom resource around it has guards.
	guarded, inHandler bool
	// around holds the includes and custom resources that lead to it.
	around []*playbook.Task
}

type linter struct {
	compiler *playbook.Compiler
	plan     *playbook.Plan
	ahead    *lookahead.Findings
	steps    []step
	findings []Finding
	noqa     *regexp.Regexp
}

// Run returns the findings in a plan, in the order of their places. Faults are
// the errors that the compiler returned with it.
func Run(
	compiler *playbook.Compiler, plan *playbook.Plan, ahead *lookahead.Findings, faults []*source.Error,
) []Finding {
	l := &linter{
		compiler: compiler,
		plan:     plan,
		ahead:    ahead,
		findings: []Finding{},
		noqa:     regexp.MustCompile(`#\s*noqa\b:?([\w\s,-]*)`),
	}
	for _, play := range plan.Plays {
		l.collect(slices.Concat(play.Sections[:]...), step{play: play})
		l.collectHandlers(play.Handlers, step{play: play})
	}
	for i, fault := range slices.Concat(faults, plan.Warnings) {
		if errors.Is(fault, playbook.ErrUnknownHandler) {
			l.report(unknownHandler, fault.Pos, l.nodeAround(fault.Pos), fault.Message,
				cmp.Or(fault.Hint, "add the handler, or remove the notification"))
		} else if i < len(faults) {
			l.report(compileError, fault.Pos, nil, fault.Message, cmp.Or(fault.Hint, "see `muster plan`"))
		}
	}
	l.checkCommands()
	l.checkEvaluationOrder()
	l.checkSecrets()
	slices.SortStableFunc(l.findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column),
			cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(l.findings)
}

func (l *linter) collect(steps []playbook.Step, outer step) {
	for _, s := range steps {
		inner := outer
		switch s := s.(type) {
		case *playbook.Block:
			inner.guarded = outer.guarded || s.Entry != nil
			l.collect(slices.Concat(s.Body, s.Rescue, s.Always), inner)
		case *playbook.Task:
			inner.Task = s
			l.steps = append(l.steps, inner)
			for _, fragment := range l.ahead.Fragments(s) {
				inner.guarded = outer.guarded || s.Guards != nil
				inner.around = append(slices.Clip(outer.around), s)
				l.collect(fragment.Steps, inner)
				l.collectHandlers(fragment.Handlers, inner)
			}
		}
	}
}

func (l *linter) collectHandlers(handlers []*playbook.Task, outer step) {
	outer.inHandler = true
	for _, handler := range handlers {
		l.collect([]playbook.Step{handler}, outer)
	}
}

func (l *linter) nodeAround(pos source.Pos) *yaml.Node {
	for _, s := range l.steps {
		if s.Node != nil && s.Pos.File == pos.File && s.Pos.Line <= pos.Line && pos.Line <= lastLine(s.Node) {
			return s.Node
		}
	}
	return nil
}

// report adds a finding, unless a comment on its line, or anywhere in the task around it, waives the rule.
func (l *linter) report(rule Rule, pos source.Pos, around *yaml.Node, message, cure string) {
	first, last := pos.Line, pos.Line
	if around != nil && around.Pos.File == pos.File {
		first = min(first, around.Pos.Line)
		last = max(last, lastLine(around))
	}
	if pos.File != nil && l.waived(rule, pos.File, first, last) {
		return
	}
	hide := l.compiler.Secrets.Hide
	finding := Finding{Rule: rule.ID, Line: pos.Line, Column: pos.Column, Message: hide(message), Cure: hide(cure)}
	if pos.File != nil {
		finding.File = l.compiler.Secrets.Name(pos.File.Path).String()
	}
	l.findings = append(l.findings, finding)
}

func (l *linter) waived(rule Rule, file *source.File, first, last int) bool {
	if !strings.Contains(file.Text, "noqa") {
		return false
	}
	number := 0
	for line := range strings.Lines(file.Text) {
		number++
		commentAbove := number == first-1 && strings.HasPrefix(strings.TrimSpace(line), "#")
		// A comment that is indented like the task's own keys belongs to it.
		if number == last+1 && strings.HasPrefix(strings.TrimSpace(line), "#") &&
			strings.Index(line, "#") > strings.Index(file.Line(first), "-") {
			last++
		}
		if !commentAbove && (number < first || number > last) {
			continue
		}
		if match := l.noqa.FindStringSubmatch(line); match != nil {
			rules := strings.Fields(strings.ReplaceAll(match[1], ",", " "))
			if len(rules) == 0 || slices.Contains(rules, rule.ID) {
				return true
			}
		}
	}
	return false
}

func lastLine(n *yaml.Node) int {
	last := n.Pos.Line
	for _, item := range n.Items {
		last = max(last, lastLine(item))
	}
	for _, pair := range n.Pairs {
		last = max(last, pair.Key.Pos.Line, lastLine(pair.Value))
	}
	return last
}

// Text gives each finding as `file:line:column: rule: message`, and its cure.
func Text(findings []Finding) string {
	var out strings.Builder
	for _, f := range findings {
		fmt.Fprintf(&out, "%s:%d:%d: %s: %s\n    cure: %s\n", f.File, f.Line, f.Column, f.Rule, f.Message, f.Cure)
	}
	return out.String()
}
