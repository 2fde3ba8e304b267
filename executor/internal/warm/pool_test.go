package warm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestEachCallStartsAfresh(t *testing.T) {
	r := newRig(t)
	payload := r.payload(`
import random, tempfile
basic.calls.append(1)
print(len(basic.calls), os.environb.get(b"GIVEN"), os.getenv("LEFT"), os.getcwd() == "/", time.tzname[0])
print(tempfile.gettempdir() == os.getenv("HOME"), sys.argv[1:], sys.stdin.read(), os.getsid(0) == os.getpid())
os.environ["LEFT"] = "behind"
os.chdir("/")
`, "")
	said := r.says(payload, "GIVEN=\xff", "TZ=AAA1", "TMPDIR="+r.dir)
	r.want(said, "1 b'\\xff' None False AAA\nTrue ['word'] input True")
	r.want(r.says(payload, "TZ=BBB2"), "1 None None False BBB\nFalse ['word'] input True")
	r.want(fmt.Sprint(r.kept()), "1")
	dice := r.payload("import random\nprint(random.random())", "")
	if first := r.says(dice); first == r.says(dice) {
		t.Error("two calls drew the same number")
	}
}

func TestPayloadsKeepTheirOwnFiles(t *testing.T) {
	r := newRig(t)
	const code = `
import inspect, pkgutil
from ansible.module_utils import own
print(own.n, inspect.getsource(own).strip(), pkgutil.get_data("ansible.module_utils", "own.py").decode())
print(basic.__file__.startswith(sys.path[0] + "/"), __file__.startswith(sys.path[0] + "/"), basic.common)
`
	first, second := r.payload(code, "n=1"), r.payload(code, "n=2")
	for range 3 {
		r.want(r.says(first), "1 n=1 n=1\nTrue True one")
		r.want(r.says(second), "2 n=2 n=2\nTrue True one")
	}
	r.common = "two"
	r.want(r.says(r.payload(code, "n=3")), "3 n=3 n=3\nTrue True two")
}

func TestOnlyTheStandardLibraryIsPreloaded(t *testing.T) {
	r := newRig(t)
	path := "PYTHONPATH=" + filepath.Dir(r.write("lib/library.py", ""))
	payload := r.payload("print('colorsys' in sys.modules, 'library' in sys.modules)\nimport colorsys, library", "")
	r.want(r.says(payload, path, "PYTHONDONTWRITEBYTECODE=1"), "False False")
	r.want(r.says(payload, path, "PYTHONDONTWRITEBYTECODE=1"), "True False")
}

func TestALibraryThatWasInstalledMeanwhileIsSeen(t *testing.T) {
	r := newRig(t)
	site := r.says(r.payload("import site\nprint(os.path.relpath(site.USER_SITE, os.getenv('HOME')))", ""))
	payload := r.payload("try:\n import late\n print('found')\nexcept ImportError:\n print('missing')", "")
	r.write(site+"/late.pth", r.dir+"/elsewhere\n")
	r.want(r.says(payload), "missing")
	r.write("elsewhere/late.py", "")
	r.want(r.says(payload), "found")
}

func TestAChildEndsAsAnInterpreterDoes(t *testing.T) {
	r := newRig(t)
	t.Chdir(r.dir)
	r.want(r.says(r.payload(`
import atexit, tempfile, threading
atexit.register(print, "handler")
threading.Thread(target=lambda sleep=time.sleep: (sleep(0.02), print("thread"))).start()
basic.file = open("unclosed", "w")
basic.file.write("kept")
temporary = tempfile.NamedTemporaryFile(dir=".", prefix="temporary")
sys.exit()
`, "")), "thread\nhandler")
	kept, _ := os.ReadFile("unclosed")
	r.want(string(kept), "kept")
	left, _ := filepath.Glob("temporary*")
	r.want(fmt.Sprint(left), "[]")
	for code, wanted := range map[string]string{
		"sys.exit(3)":             "3 ",
		"sys.exit('no')":          "1 no",
		"raise KeyError(7)":       "1 KeyError: 7",
		"os.kill(os.getpid(),15)": "-15 ",
	} {
		exit, err := r.run(t.Context(), r.payload(code, ""))
		r.check(err)
		lines := strings.Split(strings.TrimSpace(string(exit.Stderr)), "\n")
		r.want(fmt.Sprint(exit.Code, " ", lines[len(lines)-1]), wanted)
	}
}

// hang starts a call that never ends, and returns the number of a process that it has put in another group.
func (r *rig) hang(ctx context.Context) (pid string, result <-chan error) {
	file := filepath.Join(r.dir, "pid")
	_ = os.Remove(file)
	payload := r.payload(`
import subprocess
step = subprocess.Popen(["sleep", "60"], preexec_fn=os.setpgrp)
os.symlink(str(step.pid), os.getenv("HOME") + "/pid")
step.wait()
`, "")
	ended := make(chan error, 1)
	go func() {
		_, err := r.run(ctx, payload)
		ended <- err
	}()
	r.eventually("the module had started", func() bool {
		pid, _ = os.Readlink(file)
		return pid != ""
	})
	return pid, ended
}

func TestAnInterruptedCallLeavesNoProcess(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, way := range []struct {
		interrupt func()
		want      error
	}{
		{cancel, context.Canceled},
		{func() { _ = r.server().control.Close() }, errLost}, // As when the executor is killed.
		{func() { _ = r.server().process.Process.Kill() }, errLost},
	} {
		pid, result := r.hang(ctx)
		way.interrupt()
		if err := <-result; !errors.Is(err, way.want) {
			t.Errorf("got %v, want %v", err, way.want)
		}
		r.awaitEnd(pid)
		ctx = t.Context()
	}
}

func TestInterpretersEndWhenIdleOrTooMany(t *testing.T) {
	r := newRig(t)
	payload := r.payload("print(os.getppid())", "")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	oldest := r.says(payload)
	_, result := r.hang(ctx)
	for i := range mostKept {
		r.pool.release(r.pool.acquire(fmt.Sprint(i)))
	}
	r.want(fmt.Sprint(r.kept()), fmt.Sprint(mostKept))
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("a running call lost its interpreter: %v", err)
	}
	r.awaitEnd(oldest)
	r.pool.idleTime = 50 * time.Millisecond
	r.awaitEnd(r.says(payload))
}

func TestOutputHasALimit(t *testing.T) {
	r := newRig(t)
	_, err := r.run(t.Context(), r.payload("while True: os.write(1, b'x' * 1000000)", ""))
	if err == nil || !strings.Contains(err.Error(), "more than the limit") {
		t.Errorf("got %v", err)
	}
}

func TestAWrapperIsWarmOnlyIfItBecomesPython(t *testing.T) {
	r := newRig(t)
	python := r.interpreter[0]
	payload := r.payload("print(os.getenv('MADE'))", "")
	r.interpreter = []string{r.write("python", "#!/bin/sh\nMADE=of-$GIVEN exec "+python+` "$@"`)}
	r.want(r.says(payload, "GIVEN=this", "MADE=over"), "of-this")
	for i, line := range []string{"exec " + python + ` "$@" 3>&-`, python + ` "$@"; exit`, "exit 1"} {
		r.interpreter = []string{r.write(fmt.Sprint("python", i), "#!/bin/sh\n"+line)}
		if _, err := r.run(t.Context(), payload); !errors.Is(err, ErrUnavailable) {
			t.Errorf("%s: got %v", line, err)
		}
	}
}
