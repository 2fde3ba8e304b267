package warm

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// rig is a pool with a home of its own. Its payloads need no Ansible.
type rig struct {
	t           *testing.T
	pool        *Pool
	dir         string
	interpreter []string
	common      string
	payloads    int
}

// newRig uses the system's Python, or the one that MUSTER_TEST_PYTHON names.
func newRig(t *testing.T) *rig {
	python := cmp.Or(os.Getenv("MUSTER_TEST_PYTHON"), "/usr/bin/python3")
	if runtime.GOOS != "linux" || !module.Exists(python) {
		t.Skip("it needs Linux and " + python)
	}
	r := &rig{t: t, pool: NewPool(), dir: t.TempDir(), interpreter: []string{python}, common: "one"}
	t.Setenv("HOME", r.dir)
	t.Setenv("XDG_CACHE_HOME", r.dir)
	t.Cleanup(func() {
		for r.kept() > 0 {
			r.pool.retire(r.pool.kept[0])
		}
	})
	return r
}

func (r *rig) kept() int {
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	return len(r.pool.kept)
}

// server returns the only interpreter.
func (r *rig) server() *server {
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	s := r.pool.kept[0]
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	return s.server
}

func (r *rig) write(name, content string) string {
	path := filepath.Join(r.dir, name)
	r.check(os.MkdirAll(filepath.Dir(path), 0o700))
	r.check(os.WriteFile(path, []byte(content), 0o700))
	return path
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// payload makes a zip that runs code as a module. Own is the source of ansible.module_utils.own.
func (r *rig) payload(code, own string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for name, text := range map[string]string{
		"__main__.py":                      "import runpy\nrunpy.run_module('ansible.main', {}, '__main__', True)",
		"common.sha256":                    r.common,
		"ansible/__init__.py":              "",
		"ansible/main.py":                  "import os, sys, time\nfrom ansible.module_utils import basic\n" + code,
		"ansible/module_utils/__init__.py": "",
		"ansible/module_utils/basic.py":    "import tempfile\ncalls = []\ncommon = '" + r.common + "'",
		"ansible/module_utils/own.py":      own,
	} {
		file, err := archive.Create(name)
		r.check(err)
		_, err = file.Write([]byte(text))
		r.check(err)
	}
	r.check(archive.Close())
	r.payloads++
	return r.write(fmt.Sprint("payloads/", r.payloads), out.String())
}

func (r *rig) run(ctx context.Context, payload string, env ...string) (exit module.Exit, err error) {
	call := &executorv1.Call{}
	for _, pair := range env {
		call.Environment = append(call.Environment, []byte(pair))
	}
	run := func(ctx context.Context, node *module.Node, _ struct{}) (module.Plan, error) {
		exit, err = r.pool.Run(ctx, node, Call{
			Interpreter: r.interpreter, Payload: payload, Args: []string{"word"}, Stdin: []byte("input"),
		})
		return module.Plan{}, nil
	}
	module.Run(ctx, module.New("test", run), call, module.Services{})
	return exit, err
}

// says returns what a payload prints, which must succeed.
func (r *rig) says(payload string, env ...string) string {
	r.t.Helper()
	exit, err := r.run(r.t.Context(), payload, env...)
	if err != nil || exit.Code != 0 {
		r.t.Fatalf("status %d, %v: %s", exit.Code, err, exit.Stderr)
	}
	return strings.TrimSpace(string(exit.Stdout))
}

func (r *rig) want(said, wanted string) {
	r.t.Helper()
	if said != wanted {
		r.t.Errorf("got %q, want %q", said, wanted)
	}
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("waited in vain until %s", what)
		}
	}
}

func (r *rig) awaitEnd(pid string) {
	r.t.Helper()
	r.eventually(pid+" had ended", func() bool {
		line, _ := os.ReadFile("/proc/" + pid + "/cmdline")
		return len(line) == 0
	})
}
