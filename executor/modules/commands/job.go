package commands

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"github.com/musterfleet/muster/executor/modules/internal/clock"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

const timeLayout = "2006-01-02 15:04:05.000000"

// job is a command that is ready to run.
type job struct {
	sharedArgs
	argv []string
	// line describes the change, and shown is the cmd of the result.
	line  string
	shown value.Value
}

func (j *job) plan(node *module.Node) (module.Plan, error) {
	result := j.result("Command would have run if not in check mode")
	plan := module.Change("run %s", strings.TrimSpace(j.line)).
		By(func(ctx context.Context) error { return j.run(ctx, node, result) }).
		Returning(result)
	if j.Creates == "" && j.Removes == "" {
		plan = plan.Unpredictable()
	}
	if err := j.checkDirectory(); err != nil {
		const message = "Unable to change directory before execution."
		values := j.result(message).Set("rc", value.Null{}).Set("reason", value.Text(err.Error()))
		failure := &module.Failure{Message: message, Values: values}
		if errors.Is(err, fs.ErrNotExist) {
			return module.Plan{}, plan.FailsWithout(
				module.Missing{Err: failure, Path: j.Chdir, What: "directory " + j.Chdir})
		}
		return module.Plan{}, failure
	}
	switch {
	case j.Creates != "" && j.exists(j.Creates):
		return j.needless(j.Creates, "exists"), nil
	case j.Removes != "" && !j.exists(j.Removes):
		return j.needless(j.Removes, "does not exist"), nil
	}
	return plan, nil
}

func (j *job) checkDirectory() error {
	if j.Chdir == "" {
		return nil
	}
	_, err := os.Stat(strings.TrimSuffix(j.Chdir, "/") + "/") // The slash refuses what is no directory.
	return err
}

func (j *job) exists(pattern string) bool {
	if j.Chdir != "" && !filepath.IsAbs(pattern) {
		pattern = j.Chdir + "/" + pattern
	}
	return module.Exists(pattern)
}

func (j *job) needless(path, reason string) module.Plan {
	result := j.result(fmt.Sprintf("Did not run command since '%s' %s", path, reason))
	return module.Plan{}.Returning(result.Set("stdout", value.Text("skipped, since "+path+" "+reason)))
}

// result holds the return values of a command that has not run.
func (j *job) result(message string) *value.Map {
	return value.NewMap(8).
		Set("stdout", value.Text("")).Set("stderr", value.Text("")).Set("rc", value.Int(0)).Set("cmd", j.shown).
		Set("start", value.Null{}).Set("end", value.Null{}).Set("delta", value.Null{}).Set("msg", value.Text(message))
}

func (j *job) run(ctx context.Context, node *module.Node, result *value.Map) error {
	command := module.Command{Argv: j.argv, Dir: j.Chdir, Live: true}
	if input := j.Stdin; input != "" {
		if j.StdinAddNewline {
			input += "\n"
		}
		command.Stdin = strings.NewReader(input)
	}
	start := time.Now()
	exit, err := node.Run(ctx, command)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		result.Set("rc", value.Int(errno)).Set("cmd", value.Text(j.line)).Set("reason", value.Text(err.Error()))
		return &module.Failure{Message: "Error executing command.", Values: result}
	} else if err != nil {
		return err
	}
	end := time.Now()
	zone := clock.Zone(node)
	result.Set("stdout", j.output(exit.Stdout)).Set("stderr", j.output(exit.Stderr)).Set("rc", value.Int(exit.Code)).
		Set("start", value.Text(start.In(zone).Format(timeLayout))).
		Set("end", value.Text(end.In(zone).Format(timeLayout))).
		Set("delta", value.Text(formatDelta(end.Sub(start)))).Set("msg", value.Text(""))
	if exit.Code != 0 {
		return &module.Failure{Message: "non-zero return code", Values: result, Changed: true}
	}
	return nil
}

// output takes over the bytes without copying them: nothing else holds them.
func (j *job) output(data []byte) value.Text {
	text := unsafe.String(unsafe.SliceData(data), len(data))
	if j.StripEmptyEnds {
		text = strings.TrimRight(text, "\r\n")
	}
	return value.Text(text)
}

func formatDelta(d time.Duration) string {
	return fmt.Sprintf("%d:%02d:%02d.%06d", int(d.Hours()), int(d.Minutes())%60, int(d.Seconds())%60,
		d.Microseconds()%1e6)
}
