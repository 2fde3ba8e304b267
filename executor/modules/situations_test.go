package modules_test

import (
	"bytes"
	"cmp"
	_ "embed"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

var (
	situationNames = flag.String("situations", "", "try the situations that match this pattern, not only the usual few")
	toolsDirectory = flag.String("tools", os.Getenv("MUSTER_TEST_TOOLS"),
		"a directory with what cannot be installed beside the system's own: OpenRC's .deb files, apk and busybox")
	underAnsible = flag.Bool("ansible", false, "give the situations to Ansible's modules, to prove what they expect")
)

//go:embed testdata/rpms.sh
var rpmRepositories string

// situation is one task for a manager of packages, on a node that has some. Running services can stand for them.
type situation struct {
	name string
	// has lists what is installed beforehand, as name-version.
	has string
	// given is a script that runs after that.
	given string
	// args is the members of a JSON object.
	args string
	// want lists the packages that come and go, as +name-version and -name-version, or is one of the constants below.
	want string
	// want5 replaces want under dnf5.
	want5 string
	// fault5 is what Ansible's dnf5 does instead, where that is a fault which muster does not share.
	fault5 string
	// returns is some of the return values.
	returns string
	// then is a script that must succeed afterwards.
	then string
	// usual situations are tried without being asked for.
	usual bool
}

const (
	nothing = "nothing"
	// refused fails in check mode too, and aborted only when it is tried.
	refused = "refused"
	aborted = "aborted"
	// elsewhere is a change that leaves the node's packages as they are.
	elsewhere = "elsewhere"
)

// movedWithSituations is [movedToRoot] for a test that reads the flags above.
func movedWithSituations(t *testing.T, programs string) bool {
	t.Helper()
	flags := []string{"-situations=" + *situationNames, "-tools=" + *toolsDirectory}
	if *underAnsible && !inRoot() {
		flags = append(flags, "-ansible", ansibleLibrary(t))
	}
	if *baseRoot != "/" {
		programs = ""
	}
	return movedToRoot(t, programs, flags...)
}

// rareTool returns the path of a program that Debian does not have. Even CI may lack it.
func rareTool(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(filepath.Join(cmp.Or(*toolsDirectory, os.DevNull), name))
	if err != nil {
		t.Skipf("needs %s in the directory that -tools names", name)
	}
	return path
}

// ansibleLibrary returns a path, as the throwaway root will see it, from which Python can import Ansible.
func ansibleLibrary(t *testing.T) string {
	t.Helper()
	out, err := exec.Command("ansible", "--version").Output()
	found := regexp.MustCompile(`python module location = (.+)`).FindSubmatch(out)
	if found == nil {
		t.Fatalf("ansible --version: %v\n%s", err, out)
	}
	library := filepath.Dir(string(found[1]))
	if *baseRoot == "/" {
		return library
	}
	inside, err := os.MkdirTemp(filepath.Join(*baseRoot, "tmp"), "ansible-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(inside) })
	const script = `tar -c ansible ansible_collections/community/general | tar -x -C "$0"`
	copying := exec.Command("sh", "-ec", script, inside)
	copying.Dir = library
	if out, err := copying.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return filepath.Join("/tmp", filepath.Base(inside))
}

// manager is how the situations reach one package manager.
type manager struct {
	// module is muster's name for it, and python the import path of Ansible's.
	module, python string
	// reset is a script that leaves a node with the packages $has and no history.
	reset string
	// list is a script that prints name-version for each installed package.
	list string
}

type verdict struct {
	changed, failed bool
	values          *value.Map
}

// ask gives the task to the tool that the flags name.
func (m manager) ask(s *sandbox, args string, check bool) verdict {
	s.Helper()
	parsed, err := value.ParseJSON([]byte("{" + args + "}")) // An @ stands for itself here.
	if err != nil {
		s.Fatal(err)
	}
	if *underAnsible {
		return m.askAnsible(s, args, check)
	}
	call := s.call(m.module)
	call.Arguments = value.MapToProto(parsed.(*value.Map))
	if check {
		checkMode(call)
	}
	result := s.send(s.Context(), call)
	result.values.Set("ansible_facts", value.MapFromProto(result.GetFacts()))
	return verdict{changed: result.GetChanged(), failed: result.GetFailed(), values: result.values}
}

func (m manager) askAnsible(s *sandbox, args string, check bool) verdict {
	s.Helper()
	if args != "" {
		args += ", "
	}
	cmd := exec.Command("python3", "-m", m.python)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+flag.Arg(0))
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"ANSIBLE_MODULE_ARGS": {%s"_ansible_check_mode": %t}}`, args, check))
	out, err := cmd.CombinedOutput()
	line := regexp.MustCompile(`(?m)^\{.*\}$`).Find(out)
	parsed, _ := value.ParseJSON(bytes.TrimSpace(line))
	values, isMap := parsed.(*value.Map)
	if !isMap {
		s.Fatalf("%s: %v\n%s", m.python, err, out)
	}
	values.Delete("invocation")
	changed, _ := values.Get("changed")
	return verdict{changed: changed == value.Bool(true), failed: err != nil, values: values}
}

// try takes each chosen situation through check mode, a run and a second run.
func (m manager) try(t *testing.T, situations []situation) {
	t.Helper()
	chosen := regexp.MustCompile(*situationNames)
	for _, c := range situations {
		if !chosen.MatchString(c.name) || *situationNames == "" && !c.usual {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			s := newSandbox(t, "has='"+c.has+"'\n"+m.reset+"\n"+c.given)
			before := strings.Fields(s.sh(m.list))
			checked := m.ask(s, c.args, true)
			if moved := moves(before, strings.Fields(s.sh(m.list))); moved != "" {
				t.Errorf("check mode did %s", moved)
			}
			applied := m.ask(s, c.args, false)
			got := describe(moves(before, strings.Fields(s.sh(m.list))), checked, applied)
			if got != c.want {
				t.Fatalf("got %q, want %q\ncheck mode: %s\nthe run: %s", got, c.want, value.Repr(checked.values),
					value.Repr(applied.values))
			}
			if !applied.failed && (checked.failed || checked.changed != applied.changed) {
				t.Errorf("check mode said changed=%t: %s", checked.changed, value.Repr(checked.values))
			}
			s.wantValues(applied.values, c.returns)
			s.sh(c.then)
			if !applied.changed || applied.failed || c.want5 != elsewhere && got == elsewhere || *underAnsible {
				return
			}
			if again := m.ask(s, c.args, false); again.changed || again.failed {
				t.Errorf("the second run gave %s", value.Repr(again.values))
			}
		})
	}
}

func describe(moved string, checked, applied verdict) string {
	switch {
	case applied.failed && checked.failed:
		return strings.TrimSpace(refused + " " + moved)
	case applied.failed:
		return strings.TrimSpace(aborted + " " + moved)
	case applied.changed:
		return cmp.Or(moved, elsewhere)
	case moved != "":
		return "unreported " + moved
	}
	return nothing
}

func moves(before, after []string) string {
	var moved []string
	for _, name := range after {
		if !slices.Contains(before, name) {
			moved = append(moved, "+"+name)
		}
	}
	for _, name := range before {
		if !slices.Contains(after, name) {
			moved = append(moved, "-"+name)
		}
	}
	slices.Sort(moved)
	return strings.Join(moved, " ")
}
