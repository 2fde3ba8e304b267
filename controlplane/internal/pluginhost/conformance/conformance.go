// Package conformance puts an executable through the rules of the plugin protocol.
//
// It speaks the wire itself, since muster's host hides what a rule must see. Its
// calls are in check mode, and a stand-in answers whatever the plugin asks for.
package conformance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost"
	"github.com/musterfleet/muster/proto/action"
)

// Subject is what is checked.
type Subject struct {
	Path string
	// Environment holds the names, or patterns of names, of the variables that it gets.
	Environment []string
	// CallTime is how long one call may take.
	CallTime time.Duration
}

// Status is how a rule came out.
type Status string

// The statuses.
const (
	Passed  Status = "pass"
	Failed  Status = "FAIL"
	Skipped Status = "skip"
)

// Verdict is the result of one rule.
type Verdict struct {
	// Rule is a short name, and Demand says in a sentence what it asks.
	Rule, Demand string
	Status       Status
	// Reason says why it failed or was skipped, and Hint what to do about a failure.
	Reason, Hint string
}

// limits are the protocol's, which tests shorten.
type limits struct {
	start, patience, cleanUp, exit time.Duration
	messageSize                    int
}

// Check reports each rule as it is decided. An error means that the check itself could not go on.
func Check(ctx context.Context, subject Subject, report func(Verdict)) error {
	return checkWithin(ctx, subject, report, limits{
		start:       pluginhost.StartTime,
		patience:    action.Patience,
		cleanUp:     action.CleanUpTime,
		exit:        pluginhost.ExitTime,
		messageSize: action.MaxFrameSize,
	})
}

// trial is one check of one subject.
type trial struct {
	subject Subject
	limits  limits
	// scratch holds workDir, the subject's working directory, and tempDir, which the stand-in hands out.
	scratch, workDir, tempDir string
	socketDirs                []string
	meter                     pluginhost.Meter
	// plugin is nil between a rule that has spoiled a process and the next that needs one.
	plugin      *process
	description action.Description
}

func checkWithin(ctx context.Context, subject Subject, report func(Verdict), within limits) error {
	path, err := filepath.Abs(subject.Path)
	if err != nil {
		return err
	}
	subject.Path = path
	scratch, err := os.MkdirTemp(pluginhost.SocketParent(), "muster-check-")
	if err != nil {
		return err
	}
	t := &trial{
		subject: subject,
		limits:  within,
		scratch: scratch,
		workDir: filepath.Join(scratch, "work"),
		tempDir: filepath.Join(scratch, "temp"),
	}
	defer t.cleanUp()
	if err := errors.Join(os.Mkdir(t.workDir, 0o700), os.Mkdir(t.tempDir, 0o700)); err != nil {
		return err
	}
	// unmet leads from each rule that could not be kept to the failure behind that.
	unmet := map[string]string{}
	for _, r := range rules() {
		verdict := Verdict{Rule: r.name, Demand: r.demand, Status: Passed}
		if cause, blocked := unmet[r.needs]; blocked {
			verdict.Status = Skipped
			verdict.Reason = fmt.Sprintf("the rule %s failed", cause)
			unmet[r.name] = cause
		} else if err := t.try(ctx, r); errors.As(err, new(inapplicable)) {
			verdict.Status = Skipped
			verdict.Reason = err.Error()
		} else if err != nil {
			verdict.Status = Failed
			verdict.Reason = err.Error()
			verdict.Hint = r.hint
			unmet[r.name] = r.name
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		report(verdict)
	}
	return nil
}

// inapplicable says why a rule has nothing to try.
type inapplicable string

func (i inapplicable) Error() string { return string(i) }

// try gives the rule a process, and keeps one that has failed it from failing the next rule too.
func (t *trial) try(ctx context.Context, r rule) error {
	if t.plugin == nil {
		plugin, err := t.launch(ctx)
		if err != nil {
			return err
		}
		t.plugin = plugin
	}
	err := r.try(t, ctx)
	if err == nil || errors.As(err, new(inapplicable)) {
		return err
	}
	// A connection breaks a moment before its process is seen to end.
	if t.plugin != nil && t.plugin.exitsWithin(t.limits.exit/4) {
		err = fmt.Errorf("%w; the process %s", err, t.plugin.describeExit())
	}
	t.discard()
	return err
}

func (t *trial) cleanUp() {
	t.discard()
	for _, dir := range append(t.socketDirs, t.scratch) {
		_ = os.RemoveAll(dir)
	}
}

func (t *trial) discard() {
	if t.plugin != nil {
		t.plugin.stop(t.limits.exit)
		t.plugin = nil
	}
}
