package std

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/musterfleet/muster/plugins/sdk"
)

type rollbackArgs struct {
	Snapshot *sdk.Map `arg:"snapshot,required" doc:"One module call that saves the present state. If it fails, nothing else runs."`
	Run      *sdk.Map `arg:"run,required" doc:"One module call that makes the change."`
	Verify   *sdk.Map `arg:"verify" doc:"One module call that fails if the change went wrong."`
	Restore  *sdk.Map `arg:"restore,required" doc:"One module call that brings the saved state back, after a failed or cancelled run or verify."`
}

func withRollback() sdk.Feature {
	return sdk.NewAction("with_rollback", migrate, sdk.Resumable(), sdk.Doc{
		Summary: "Take a snapshot, make a change, and restore the snapshot if the change fails or is cancelled.",
		Examples: `- name: Migrate the database
  muster.std.with_rollback:
    snapshot: {command: pg_dump --clean --file /var/backups/app.sql app}
    run: {command: ./migrate chdir=/srv/app}
    verify: {command: ./healthcheck chdir=/srv/app}
    restore: {command: psql --file /var/backups/app.sql app}
`,
		Returns: []sdk.Return{
			{Name: "rolled_back", Type: "bool", Doc: "Whether the snapshot was restored."},
			{Name: "snapshot", Type: "dict", Doc: "The result of that step."},
			{Name: "run", Type: "dict", Doc: "The result of that step, if it was reached."},
			{Name: "verify", Type: "dict", Doc: "The result of that step, if it was reached."},
			{Name: "restore", Type: "dict", Doc: "The result of that step, if it was reached."},
		},
	})
}

// step is one module call, written as a task would be.
type step struct {
	module string
	args   sdk.Args
}

func parseStep(call *sdk.Map) (step, error) {
	if call.Len() != 1 {
		return step{}, fmt.Errorf("it must be one module call, such as {command: ./migrate}, and has %d keys",
			call.Len())
	}
	s := step{module: call.Names()[0]}
	var args *sdk.Map
	if written, _ := call.Get(s.module); sdk.Decode(written, &args) == nil {
		s.args = sdk.ArgsOf(args)
	} else {
		s.args = sdk.Args{sdk.BareText: written}
	}
	return s, nil
}

// migration is one host's way through the steps.
type migration struct {
	task   *sdk.Task
	steps  map[string]step
	values sdk.Values
}

// newMigration checks every step first: a typo in restore must not wait until it is needed.
func newMigration(ctx context.Context, task *sdk.Task, args rollbackArgs) (*migration, error) {
	m := &migration{task: task, steps: map[string]step{}, values: sdk.Values{"rolled_back": false}}
	calls := []*sdk.Map{args.Snapshot, args.Run, args.Verify, args.Restore}
	for i, name := range []string{"snapshot", "run", "verify", "restore"} {
		if calls[i] == nil {
			continue
		}
		s, err := parseStep(calls[i])
		if err == nil {
			err = task.Validate(ctx, s.module, s.args)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		m.steps[name] = s
	}
	return m, nil
}

func migrate(ctx context.Context, task *sdk.Task, args rollbackArgs) (sdk.Result, error) {
	m, err := newMigration(ctx, task, args)
	if err != nil {
		return sdk.Result{}, err
	}
	if _, err := m.take(ctx, "snapshot"); err != nil {
		return sdk.Result{Values: m.values}, fmt.Errorf("snapshot failed, so nothing was run: %w", err)
	}
	if ctx.Err() != nil {
		return sdk.Result{}, ctx.Err()
	}
	ran, err := m.take(ctx, "run")
	if _, verifies := m.steps["verify"]; err == nil && verifies && !task.CheckMode() {
		if _, err = m.take(ctx, "verify"); err != nil {
			err = fmt.Errorf("verify: %w", err)
		}
	}
	result := sdk.Result{Changed: ran.Changed, Skipped: ran.Skipped, Values: m.values}
	switch {
	case err == nil:
		return result, nil
	case task.CheckMode():
		return result, fmt.Errorf("the migration would fail: %w", err)
	}
	task.Defer(func(ctx context.Context) error { return m.rollBack(ctx, err) })
	return result, nil
}

func (m *migration) rollBack(ctx context.Context, cause error) error {
	if _, err := m.take(ctx, "restore"); err != nil {
		return fmt.Errorf("migration failed, and so did the rollback; migration: %w; restore: %w", cause, err)
	}
	m.values["rolled_back"] = true
	return fmt.Errorf("migration failed, rollback applied: %w", cause)
}

// take runs a step and keeps its result. Its error is bare text, so that the task fails with the values of all steps.
func (m *migration) take(ctx context.Context, name string) (sdk.Result, error) {
	result, err := m.task.Run(ctx, m.steps[name].module, m.steps[name].args)
	kept := sdk.Values{"changed": result.Changed, "skipped": result.Skipped, "failed": err != nil}
	maps.Copy(kept, result.Values)
	m.values[name] = kept
	if err == nil {
		return result, nil
	}
	reason := err.Error()
	if ctx.Err() != nil {
		reason = "it was cancelled"
	} else if said := result.Text("stderr"); said != "" {
		reason += " (" + said + ")"
	}
	kept["msg"] = reason
	return result, errors.New(reason)
}
