package modules_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/musterfleet/muster/executor/modules"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// sandbox is a temporary directory, which arguments and expectations call @.
type sandbox struct {
	*testing.T
	dir      string
	services module.Services
}

// newSandbox prepares the directory with a shell script.
func newSandbox(t *testing.T, script string) *sandbox {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	s := &sandbox{T: t, dir: dir, services: module.Services{Locks: &module.Locks{}}}
	s.sh(script)
	return s
}

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	enterRoot()
	// The clock that times regular expressions stops by itself.
	goleak.VerifyTestMain(withOwnCache{m}, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
}

type withOwnCache struct{ m *testing.M }

// Run keeps what scripts and bridged modules leave out of the user's cache.
func (w withOwnCache) Run() int {
	if inRoot() {
		return w.m.Run()
	}
	dir, err := os.MkdirTemp("", "cache-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	for _, name := range []string{"XDG_CACHE_HOME", "HOME"} { // macOS goes by HOME.
		if err := os.Setenv(name, dir); err != nil {
			panic(err)
		}
	}
	return w.m.Run()
}

func (s *sandbox) sh(script string) string {
	s.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = s.dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (s *sandbox) want(script, want string) {
	s.Helper()
	if got := s.sh(script); got != want {
		s.Errorf("%s printed %q, want %q", script, got, want)
	}
}

func (s *sandbox) parse(text string) *value.Map {
	s.Helper()
	parsed, err := value.ParseJSON([]byte("{" + strings.ReplaceAll(text, "@", s.dir) + "}"))
	if err != nil {
		s.Fatalf("%s: %v", text, err)
	}
	return parsed.(*value.Map)
}

// call reads a module's name and the members of a JSON object. Like the copy
// action, it turns the content argument into the call's content.
func (s *sandbox) call(task string) *executorv1.Call {
	s.Helper()
	name, members, _ := strings.Cut(task, " ")
	args := s.parse(members)
	call := &executorv1.Call{Module: name, Reply: executorv1.Reply_REPLY_DATA, Diff: true}
	if args.Has("content") {
		data := []byte(args.Text("content"))
		digest := sha256.Sum256(data)
		call.Content = &executorv1.Content{Sha256: digest[:], Size: uint64(len(data)), Inline: data}
		args.Delete("content")
	}
	call.Arguments = value.MapToProto(args)
	return call
}

type outcome struct {
	*executorv1.Result
	values *value.Map
}

func (s *sandbox) send(ctx context.Context, call *executorv1.Call) outcome {
	all := modules.All()
	m := all[slices.IndexFunc(all, func(m module.Module) bool { return m.Name == call.GetModule() })]
	result := module.Run(ctx, m, call, s.services)
	return outcome{result, value.MapFromProto(result.GetData())}
}

// run fails the test when the task fails.
func (s *sandbox) run(task string, options ...func(*executorv1.Call)) outcome {
	s.Helper()
	result := s.try(task, options...)
	if result.GetFailed() {
		s.Fatalf("%s failed: %s", task, value.Repr(result.values))
	}
	return result
}

func (s *sandbox) try(task string, options ...func(*executorv1.Call)) outcome {
	s.Helper()
	call := s.call(task)
	for _, option := range options {
		option(call)
	}
	return s.send(s.Context(), call)
}

func checkMode(call *executorv1.Call) { call.Mode = executorv1.Mode_MODE_CHECK }

func whyRun(call *executorv1.Call) {
	call.Mode = executorv1.Mode_MODE_WHY_RUN
	call.Assume = true
}

func environment(pair string) func(*executorv1.Call) {
	return func(call *executorv1.Call) { call.Environment = append(call.Environment, []byte(pair)) }
}

// wantValues compares return values with the members of a JSON object, whose keys are dotted paths.
func (s *sandbox) wantValues(got *value.Map, members string) {
	s.Helper()
	for path, want := range s.parse(members).All() {
		if found, _ := value.Dig(got, path); value.Repr(found) != value.Repr(want) {
			s.Errorf("%s is %s, want %s", path, value.Repr(found), value.Repr(want))
		}
	}
}

// snapshot records everything about the tree that a module could change.
func (s *sandbox) snapshot() map[string]string {
	s.Helper()
	tree := map[string]string{"the system": s.systemState()}
	err := filepath.Walk(s.dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		stat := info.Sys().(*syscall.Stat_t)
		tree[path] = fmt.Sprint(info.Mode(), stat.Uid, stat.Gid, stat.Ino, info.ModTime().UnixNano(), string(content))
		return err
	})
	if err != nil {
		s.Fatal(err)
	}
	return tree
}

func (s *sandbox) wantUntouched(before map[string]string, by string) {
	s.Helper()
	if after := s.snapshot(); !maps.Equal(before, after) {
		s.Errorf("%s changed the tree from\n%v\nto\n%v", by, before, after)
	}
}

// needPrograms takes names with spaces between them.
func needPrograms(t *testing.T, programs string) {
	t.Helper()
	for program := range strings.FieldsSeq(programs) {
		_, err := exec.LookPath(program)
		need(t, err == nil, program)
	}
}

// need skips a test that the machine cannot run, except in CI. The quick suite needs nothing.
func need(t *testing.T, present bool, what string) {
	t.Helper()
	switch {
	case testing.Short():
		t.Skipf("not with -short: it needs %s", what)
	case present:
	case os.Getenv("CI") == "true":
		t.Fatalf("needs %s", what)
	default:
		t.Skipf("needs %s", what)
	}
}
