package module

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value/pyregex"
)

// maxGuardLine is the longest line that a `contains` guard reads.
const maxGuardLine = 16 << 20

// passGuards answers the call's guards in order, and stops at the first that skips it.
func (n *Node) passGuards(ctx context.Context) (bool, error) {
	dir := n.ExpandPath(string(n.call.GetGuardDirectory()))
	for _, guard := range n.call.GetGuards() {
		report := &executorv1.GuardReport{Keyword: guard.GetKeyword()}
		err := n.answer(ctx, guard, dir, report)
		if missing, ok := errors.AsType[*Missing](err); ok && n.assume(missing) {
			continue
		} else if err != nil {
			return false, fmt.Errorf("the %s guard could not be answered: %w", guard.GetKeyword(), err)
		}
		n.result.Guards = append(n.result.Guards, report)
		if report.GetAnswer() == guard.GetSkipWhen() {
			n.result.Skipped = true
			n.result.SkippedBy = guard.GetKeyword()
			return false, nil
		}
	}
	return true, nil
}

func (n *Node) answer(
	ctx context.Context, guard *executorv1.Guard, dir string, report *executorv1.GuardReport,
) (err error) {
	locate := func(path []byte) string {
		expanded := n.ExpandPath(string(path))
		if dir == "" || filepath.IsAbs(expanded) {
			return expanded
		}
		return filepath.Join(dir, expanded)
	}
	switch test := guard.GetTest().(type) {
	case *executorv1.Guard_Constant:
		report.Test = strconv.FormatBool(test.Constant)
		report.Answer = test.Constant
	case *executorv1.Guard_Exists:
		path := locate(test.Exists)
		report.Test = "exists " + path
		report.Answer = Exists(path)
		if !report.GetAnswer() &&
			slices.ContainsFunc(n.call.GetExpectedPaths(),
				func(expected []byte) bool { return string(expected) == absolute(path) }) {
			report.Answer = true
			n.result.Assumptions = append(n.result.Assumptions, path)
		}
	case *executorv1.Guard_Contains:
		path := locate(test.Contains.GetPath())
		pattern := string(test.Contains.GetPattern())
		report.Test = path + " contains " + pattern
		if info, statErr := os.Stat(path); statErr == nil && !info.Mode().IsRegular() {
			// Reading a pipe or a device takes from it.
			if err := Act(n); err != nil {
				return err
			}
		}
		report.Answer, err = containsLine(ctx, path, pattern)
	case *executorv1.Guard_Command:
		report.Test = string(test.Command)
		if _, err := os.Stat(dir); dir != "" && err != nil {
			return &Missing{Err: err, Path: dir, What: "directory " + dir}
		}
		exit, err := n.Run(ctx, Command{Argv: []string{"/bin/sh", "-c", report.GetTest()}, Dir: dir})
		report.Answer = exit.Code == 0
		report.Output = strings.TrimSpace(string(exit.Stdout) + string(exit.Stderr))
		return err
	default:
		return errors.New("this executor does not know that kind of test")
	}
	return err
}

// Exists reports whether there is something at path, or something that matches
// it as a shell would match a glob: a leading dot must be spelled out.
func Exists(path string) bool {
	if _, err := os.Stat(path); err == nil {
		return true
	}
	if !strings.ContainsAny(path, "*?[") {
		return false
	}
	matches, _ := filepath.Glob(strings.ReplaceAll(path, "[!", "[^")) // A malformed pattern matches nothing.
	for _, match := range matches {
		if !strings.HasPrefix(filepath.Base(match), ".") || strings.HasPrefix(filepath.Base(path), ".") {
			return true
		}
	}
	return false
}

func containsLine(ctx context.Context, path, pattern string) (bool, error) {
	re, err := pyregex.Compile(pattern, 0)
	if err != nil {
		return false, err
	}
	// Without O_NONBLOCK, opening a FIFO would wait for ever.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, maxGuardLine)
	for first := true; lines.Scan() && ctx.Err() == nil; first = false {
		line := lines.Text()
		if first {
			line = strings.TrimPrefix(line, "\ufeff")
		}
		if match, err := re.Search(line); match != nil || err != nil {
			return match != nil, err
		}
	}
	return false, errors.Join(lines.Err(), context.Cause(ctx))
}
