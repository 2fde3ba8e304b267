package engine

import (
	"cmp"

	"github.com/musterfleet/muster/controlplane/internal/actions"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/source"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// timeLimit reads timeout, async and poll, and returns the task's limit in
// seconds. A task that is polled needs no job: its call stays open, under the
// limit of async. One with poll: 0 leaves a job behind.
func (t *turn) timeLimit() (float64, error) {
	timeout, timeoutErr := t.number(t.task.Timeout, 0)
	async, asyncErr := t.number(t.task.Async, 0)
	poll, pollErr := t.number(t.task.Poll, 1)
	if err := cmp.Or(timeoutErr, asyncErr, pollErr); err != nil || async <= 0 {
		return timeout, err
	}
	entry := t.task.Entry
	switch {
	case t.task.Kind != playbook.Ordinary || entry.Action != nil && !entry.Detachable || entry.Program != nil:
		return 0, source.Errorf(t.task.Async.Pos, "%s does not run on the node alone, so it cannot be async", t.task.Action).WithHint("bound it with timeout")
	case poll > 0 || t.mode != executorv1.Mode_MODE_UNSPECIFIED:
		if timeout > 0 {
			return min(timeout, async), nil
		}
		return async, nil
	}
	dir, err := actions.JobDirectory(t.ctx, &actionHost{turn: t, entry: entry})
	t.background = &executorv1.Job{Directory: []byte(dir), TimeoutMs: uint64(duration(async).Milliseconds())}
	return timeout, err
}
