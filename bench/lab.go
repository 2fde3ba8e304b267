package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const module = "github.com/musterfleet/muster/"

// failure ends the program: a benchmark cannot go on after any error.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// lab is a directory to measure in, and the binaries to measure.
type lab struct {
	ctx      context.Context
	bin, dir string
}

func (l *lab) build() {
	cmd := l.command("go", "build", "-tags", "grpcnotrace", "-ldflags=-s", "-o", l.bin,
		module+"controlplane/cmd/muster", module+"executor/cmd/muster-executor")
	cmd.Env = append(cmd.Env, "CGO_ENABLED=0")
	output(cmd)
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) write(name, content string) {
	check(os.MkdirAll(filepath.Dir(l.path(name)), 0o755))
	check(os.WriteFile(l.path(name), []byte(content), 0o644))
}

func (l *lab) command(program string, args ...string) *exec.Cmd {
	if program == "muster" {
		program = filepath.Join(l.bin, program)
	}
	cmd := exec.CommandContext(l.ctx, program, args...)
	cmd.Dir = l.dir
	cmd.Env = os.Environ()
	return cmd
}

// ansible prepares ansible-playbook with its own interpreter, so that it does not search for one.
func (l *lab) ansible(args ...string) *exec.Cmd {
	path, err := exec.LookPath("ansible-playbook")
	if err != nil {
		check(fmt.Errorf("%w; install ansible-core", err))
	}
	cmd := l.command(path, args...)
	if python, err := exec.LookPath(filepath.Join(filepath.Dir(path), "python3")); err == nil {
		cmd.Env = append(cmd.Env, "ANSIBLE_PYTHON_INTERPRETER="+python)
	}
	return cmd
}

// mitogen prepares Debian's ansible-playbook with Debian's Mitogen, or returns nil if they are not installed.
func (l *lab) mitogen(args ...string) *exec.Cmd {
	if _, err := os.Stat("/usr/lib/python3/dist-packages/ansible_mitogen"); err != nil {
		return nil
	}
	cmd := l.command("/usr/bin/ansible-playbook", args...)
	// Twenty interpreters that start at once on two cores can outlast the default timeout.
	cmd.Env = append(cmd.Env, "ANSIBLE_STRATEGY=mitogen_linear", "ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3",
		"ANSIBLE_TIMEOUT=120")
	return cmd
}

func (l *lab) ansibleVersion() string {
	version, _, _ := strings.Cut(output(l.ansible("--version")), "\n")
	return version
}

func output(cmd *exec.Cmd) string {
	var printed bytes.Buffer
	cmd.Stderr = &printed
	if cmd.Stdout == nil {
		cmd.Stdout = &printed
	}
	if err := cmd.Run(); err != nil {
		check(fmt.Errorf("%s: %w\n%s", cmd, err, printed.Bytes()[max(0, printed.Len()-2000):]))
	}
	return printed.String()
}

// times are the wall times of repeated runs, sorted.
type times []time.Duration

func (t times) sorted() times { return slices.Sorted(slices.Values(t)) }

func (t times) median() time.Duration { return t[len(t)/2] }

func (t times) over(other times) float64 { return float64(t.median()) / float64(other.median()) }

func (t times) String() string {
	if len(t) == 1 {
		return fmt.Sprintf("%.3f s (one run)", t[0].Seconds())
	}
	return fmt.Sprintf("%.3f s (median of %d, %.3f to %.3f)", t.median().Seconds(), len(t), t[0].Seconds(),
		t[len(t)-1].Seconds())
}

// race times each piece of work in turn, round after round, so that all meet the same noise.
func race(rounds int, work ...func()) []times {
	all := make([]times, len(work))
	for range rounds {
		for i, one := range work {
			began := time.Now()
			one()
			all[i] = append(all[i], time.Since(began))
		}
	}
	for _, t := range all {
		slices.Sort(t)
	}
	return all
}

func row(label, format string, args ...any) {
	fmt.Printf("  %-38s %s\n", label, fmt.Sprintf(format, args...))
}
