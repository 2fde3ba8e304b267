// Package e2e tests the built binaries as their users meet them.
package e2e

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// binDir holds muster and muster-executor.
var binDir string

const repository = "../.."

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	// Many of these tests wait out leases and timeouts, which would leave a core idle. The command line still wins.
	_ = flag.Set("test.parallel", strconv.Itoa(runtime.GOMAXPROCS(0)+1))
	flag.Parse()
	code, err := buildAndRun(m)
	if code == 0 && err == nil {
		// The clock that times regular expressions stops by itself.
		err = goleak.Find(goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// builtVariable spares a second round of the tests the build.
const builtVariable = "MUSTER_TEST_BINARIES"

func buildAndRun(m *testing.M) (code int, err error) {
	binDir = os.Getenv(builtVariable)
	if binDir != "" {
		return m.Run(), nil
	}
	binDir, err = os.MkdirTemp("", "muster-e2e-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(binDir)
	flags := releaseFlags
	if testing.Short() {
		flags = quickFlags
	}
	if racing() {
		flags, err = prepareRaceBuild()
		if err != nil {
			return 0, err
		}
	}
	if err := buildPrograms(repository, binDir, flags); err != nil {
		return 0, err
	}
	code = m.Run()
	return code, reportedRaces()
}

var (
	programs     = []string{"./controlplane/cmd/muster", "./executor/cmd/muster-executor"}
	releaseFlags = []string{"-tags", "grpcnotrace", "-ldflags=-s"}
	// quickFlags reuse the packages that were compiled for the tests themselves.
	quickFlags = []string{"-ldflags=-s"}
)

// buildPrograms builds the source tree into the directory bin.
func buildPrograms(source, bin string, flags []string) error {
	build := exec.Command("go", slices.Concat([]string{"build", "-o", bin}, flags, programs)...)
	build.Dir = source
	if slices.Equal(flags, releaseFlags) {
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	// Some tests run the binaries as another user.
	return os.Chmod(bin, 0o755)
}

// heavy keeps a test out of the quick suite, which needs only Go and writes only in temporary directories.
func heavy(t *testing.T, reason string) {
	t.Helper()
	if testing.Short() {
		t.Skip("not with -short: " + reason)
	}
}

// unavailable skips a test that this machine cannot run, but in CI fails it.
func unavailable(t *testing.T, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// needProgram returns the path of a program that the test cannot do without.
// It looks along PATH, and then in the sbin beside each of its directories, which only root has on PATH.
func needProgram(t *testing.T, name string) string {
	t.Helper()
	heavy(t, "it needs "+name)
	candidates := []string{name}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		candidates = append(candidates, filepath.Join(dir, "../sbin", name))
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	unavailable(t, name+" is not installed")
	return ""
}

func needRoot(t *testing.T) {
	t.Helper()
	heavy(t, "it needs root")
	if os.Geteuid() != 0 {
		unavailable(t, "the test needs root")
	}
}

// workspace is a directory to run muster in, with a home of its own.
type workspace struct {
	t   *testing.T
	dir string
	env []string
	// bin takes the place of binDir, if it is set.
	bin string
}

func newWorkspace(t *testing.T, files map[string]string) *workspace {
	t.Helper()
	w := &workspace{t: t, dir: t.TempDir()}
	w.env = []string{"PATH=" + binDir + ":" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "LANG=C.UTF-8"}
	if racing() {
		w.env = append(w.env, "GORACE="+raceOptions())
	}
	for name, content := range files {
		w.write(name, content)
	}
	return w
}

func (w *workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w *workspace) write(name, content string) {
	w.t.Helper()
	err := errors.Join(os.MkdirAll(filepath.Dir(w.path(name)), 0o755),
		os.WriteFile(w.path(name), []byte(content), 0o644))
	if err != nil {
		w.t.Fatal(err)
	}
}

// read returns a file's content, or "" if it is missing.
func (w *workspace) read(name string) string {
	data, _ := os.ReadFile(w.path(name))
	return string(data)
}

// command prepares a program, which is muster's own if it has the name of one.
func (w *workspace) command(program string, args ...string) *exec.Cmd {
	if strings.HasPrefix(program, "muster") {
		program = filepath.Join(cmp.Or(w.bin, binDir), program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = w.dir, w.env
	return cmd
}

// run returns what a program printed on both outputs, and fails unless it exits with code.
func (w *workspace) run(code int, program string, args ...string) string {
	w.t.Helper()
	var output bytes.Buffer
	cmd := w.command(program, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Run(); cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != code {
		w.t.Fatalf("%s %s: want exit code %d, got %v\n%s", program, strings.Join(args, " "), code, err, &output)
	}
	return output.String()
}

func wantAll(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("missing %q in:\n%s", part, output)
		}
	}
}

func wantNone(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(output, part) {
			t.Errorf("unwanted %q in:\n%s", part, output)
		}
	}
}

// eventually waits for a condition, long enough for a busy machine.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
