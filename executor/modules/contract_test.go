package modules_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/musterfleet/muster/executor/modules"
)

// contractCase is one use of a module.
type contractCase struct {
	name, given, task string
	// changes is what the first run does, joined by semicolons.
	changes string
	// returns is some of its return values.
	returns string
	// then is a script that must succeed afterwards.
	then string
	// changesAgain says why a second run changes something too.
	changesAgain string
	// root names the programs of a case that changes a system, and so runs in a throwaway root.
	root string
	// needs names the programs of any other case that a base system lacks.
	needs string
	// guest is for a case whose programs are too intrusive to ask of any machine. The tests with -guest supply them.
	guest bool
}

const (
	modeIs   = `is() { test -n "$(find "$1" -prune -perm "$2")"; }; holds() { printf "$2" | cmp - "$1"; }; `
	someTree = "mkdir -p t/s/empty; echo x >t/x; echo y >t/s/y; chmod 700 t/x; ln -s x t/l"
)

// contractCases gathers the cases of every family.
var contractCases = slices.Concat(
	bridgeCases,
	coreCases,
	fileCases,
	netCases,
	packageCases,
	serviceCases,
	accountCases,
	systemCases,
	firewallCases,
	selinuxCases,
	securityCases,
	overrideCases,
)

// Why-run and check mode change nothing, why-run predicts the real run, and a second run has nothing to do.
func TestConvergenceContract(t *testing.T) {
	for _, c := range contractCases {
		name, _, _ := strings.Cut(c.task, " ")
		t.Run(name+"/"+c.name, func(t *testing.T) {
			needPrograms(t, c.needs)
			if c.guest && !inGuest() {
				t.Skip("only in the guest's files; see CONTRIBUTING.md")
			}
			if c.root != "" && movedToRoot(t, c.root) {
				return
			}
			s := newSandbox(t, c.given)
			before := s.snapshot()
			predicted := s.run(c.task, whyRun)
			s.wantUntouched(before, "why-run")
			checked := s.run(c.task, checkMode)
			s.wantUntouched(before, "check mode")

			applied := s.run(c.task)
			if got := strings.ReplaceAll(strings.Join(applied.GetChanges(), "; "), s.dir, "@"); got != c.changes {
				t.Errorf("the run did %q, want %q", got, c.changes)
			}
			if !slices.Equal(predicted.GetChanges(), applied.GetChanges()) || len(predicted.GetAssumptions()) > 0 {
				t.Errorf("why-run predicted %q assuming %q, and the run did %q", predicted.GetChanges(),
					predicted.GetAssumptions(), applied.GetChanges())
			}
			if !checked.GetSkipped() && checked.GetChanged() != applied.GetChanged() {
				t.Errorf("check mode said changed=%t", checked.GetChanged())
			}
			if !applied.GetChanged() {
				s.wantUntouched(before, "a run that reported no change")
			}
			s.wantValues(applied.values, c.returns)
			s.sh(modeIs + c.then)
			s.want("find . -name '.muster-*'", "")

			converged := s.snapshot()
			if again := s.run(c.task); again.GetChanged() != (c.changesAgain != "") {
				t.Errorf("the second run did %q, and the case is restless because %q", again.GetChanges(), c.changesAgain)
			}
			if c.changesAgain == "" {
				s.wantUntouched(converged, "the second run")
			}
		})
	}
}

func TestEveryModuleJoinsTheContract(t *testing.T) {
	for _, m := range modules.All() {
		cases := slices.DeleteFunc(slices.Clone(contractCases),
			func(c contractCase) bool { return !strings.HasPrefix(c.task, m.Name+" ") })
		if len(cases) == 0 {
			t.Errorf("%s has no case in contractCases", m.Name)
		}
		changes := slices.ContainsFunc(cases, func(c contractCase) bool { return c.changes != "" })
		if changes == m.Doc.ReadOnly {
			t.Errorf("%s has ReadOnly=%t, which its cases do not bear out", m.Name, m.Doc.ReadOnly)
		}
	}
}

func TestEveryModuleIsDocumented(t *testing.T) {
	for _, m := range modules.All() {
		if m.Doc.Summary == "" || !strings.Contains(m.Doc.Examples, m.Name+":") || len(m.Doc.Returns) == 0 {
			t.Errorf("%s lacks a summary, an example or its return values", m.Name)
		}
		for _, field := range m.Schema().Fields {
			if field.Doc == "" {
				t.Errorf("%s does not document %s", m.Name, field.Name)
			}
		}
	}
}
