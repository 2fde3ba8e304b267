package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/musterfleet/muster/controlplane/internal/release"
)

var (
	expressionSeed  = flag.Uint64("seed", 1, "seeds the expressions and the playbooks that are compared")
	caseCount       = flag.Int("cases", 12, "how many cases Ansible runs, at several seconds each")
	expressionCount = flag.Int("expressions", 1500, "how many expressions")
)

// needAnsible returns the directory of the release of Ansible that muster follows.
func needAnsible(t *testing.T) string {
	t.Helper()
	program := needProgram(t, "ansible-playbook")
	want := fmt.Sprintf("[core %d.%d.", release.AnsibleMajor, release.AnsibleMinor)
	if version := newWorkspace(t, nil).run(0, program, "--version"); !strings.Contains(version, want) {
		unavailable(t, "the test needs ansible-playbook "+want+"x]")
	}
	return filepath.Dir(program)
}

const expressionsPlay = `
- hosts: all
  gather_facts: false
  vars_files: [names.yml, expressions.json]
  tasks:
    - debug: {msg: "{{ query('vars', 'e' ~ item) }}"}
      loop: "{{ range(count) | list }}"
      register: all
      ignore_errors: true
    - copy:
        dest: "{{ out }}"
        content: "{% for r in all.results %}{{ (('! ' if r.failed | default(false) else '= ') ~ r.msg | to_json) | to_json }}\n{% endfor %}"
`

func TestGeneratedExpressionsGiveWhatAnsibleGives(t *testing.T) {
	t.Parallel()
	ansible := needAnsible(t)
	random := rand.New(rand.NewPCG(*expressionSeed, 0))
	variables := map[string]string{}
	expressions := make([]string, *expressionCount)
	for i := range expressions {
		expressions[i] = generateExpression(random,
			[]string{"text", "text", "int", "float", "bool", "list", "map"}[i%7], 1+i%3)
		variables[fmt.Sprint("e", i)] = "{{ " + expressions[i] + " }}"
	}
	encoded, err := json.Marshal(variables)
	if err != nil {
		t.Fatal(err)
	}
	w := newWorkspace(t, map[string]string{
		"play.yml":         expressionsPlay,
		"expressions.json": string(encoded),
		"names.yml":        fmt.Sprint(grammarVariables, "count: ", len(expressions)),
	})
	answers := func(name, program string, args ...string) []string {
		w.run(
			0,
			program,
			append(args, "play.yml", "-i", "h,", "-c", "local", "-e", "out="+w.path(name), "-e",
				"ansible_python_interpreter="+ansible+"/python3")...)
		return strings.Split(strings.TrimSpace(w.read(name)), "\n")
	}
	ours := answers("ours", "muster", "run")
	theirs := answers("theirs", ansible+"/ansible-playbook")
	if len(ours) != len(expressions) || len(theirs) != len(expressions) {
		t.Fatalf("got %d and %d answers to %d expressions", len(ours), len(theirs), len(expressions))
	}
	fails := func(answer string) bool { return strings.HasPrefix(answer, `"!`) }
	for i, expression := range expressions {
		agree := ours[i] == theirs[i]
		if fails(ours[i]) && fails(theirs[i]) {
			agree = sameError(errorIn(t, ours[i]), errorIn(t, theirs[i]))
		}
		if !agree {
			t.Errorf("%s\nmuster  %.400s\nAnsible %.400s", expression, ours[i], theirs[i])
		}
	}
	failures := len(slices.DeleteFunc(theirs, func(answer string) bool { return !fails(answer) }))
	if failures > len(expressions)/5 {
		t.Errorf("%d of %d expressions fail, which compares too little", failures, len(expressions))
	}
}

// errorIn returns the message of a failed answer, which is JSON twice over.
func errorIn(t *testing.T, answer string) string {
	t.Helper()
	var marked, message string
	if err := json.Unmarshal([]byte(answer), &marked); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(strings.TrimPrefix(marked, "! ")), &message); err != nil {
		t.Fatal(err)
	}
	return message
}

// recorder stands in for muster in a case. It runs $TOOL, and notes each exit code and recap in $RECORD.
const recorder = `#!/bin/sh
out=$(mktemp)
case $TOOL/$1 in
  */muster/run) shift; "$TOOL" run --observe-ahead "$OBSERVE" "$@" ;;
  */muster/*) "$TOOL" "$@" ;;
  */run) shift; "$TOOL/ansible-playbook" "$@" ;;
  */exec) shift; "$TOOL/ansible" "$@" ;;
  *) command=$1; shift; "$TOOL/ansible-$command" "$@" ;;
esac >"$out"
code=$?
cat "$out"
{ echo "exit $code"; grep ' : ok=' "$out" | tr -s ' '; } >>"$RECORD"
rm "$out"
exit $code
`

// Each case checks what it is about under both tools, and their recaps and exit codes must agree besides.
// muster runs each without and with observing ahead.
func TestCasesPassUnderAnsibleToo(t *testing.T) {
	t.Parallel()
	ansible := needAnsible(t)
	cases, err := filepath.Glob("testdata/language/*.txtar")
	if err != nil || len(cases) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	cases = todaysShare(t, cases, *caseCount)
	w := newWorkspace(t, map[string]string{"bin/muster": recorder})
	if err := os.Chmod(w.path("bin/muster"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { // It runs when the parallel cases have ended.
		records, _ := filepath.Glob(w.path("Ansible-*"))
		for _, path := range records {
			name := strings.TrimPrefix(filepath.Base(path), "Ansible-")
			for _, observing := range []string{"never", "always"} {
				if ours, theirs := w.read(observing+"-"+name), w.read("Ansible-"+name); ours != theirs {
					t.Errorf("%s:\nmuster --observe-ahead %s\n%sAnsible\n%s", name, observing, ours, theirs)
				}
			}
		}
	})
	muster := filepath.Join(binDir, "muster")
	for name, tool := range map[string]string{"never": muster, "always": muster, "Ansible": ansible} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testscript.Run(t, testscript.Params{Files: cases, Setup: func(env *testscript.Env) error {
				env.Setenv("TOOL", tool)
				env.Setenv("OBSERVE", name)
				env.Setenv("RECORD", w.path(name+"-"+filepath.Base(env.WorkDir)))
				env.Setenv("ANSIBLE_PYTHON_INTERPRETER", ansible+"/python3")
				env.Setenv("ANSIBLE_PIPELINING", "true")
				return setUpCase(env, w.path("bin"))
			}})
		})
	}
}
