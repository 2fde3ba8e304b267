package rollout

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/proto/execstream"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// A call that was given up while its node was away may still be running there. It is cancelled as soon
// as the node is back, and before the node is sent anything else, so that it cannot undo what follows it.

// cancelAbandonedPatience bounds one try at a node.
const cancelAbandonedPatience = 15 * time.Second

var errStillRunning = errors.New("a task that was cancelled earlier has not ended on the node")

// abandonedCall is a row of the table abandoned_calls.
type abandonedCall struct {
	node, id, instance string
	fence              int64
}

// abandonedCalls saves a query before each call.
type abandonedCalls struct {
	// nodes holds the names of those that may have such calls. Each time that one is added, it gets a new mark.
	nodes      sync.Map
	cancelling singleflight.Group
}

func (a *abandonedCalls) add(node string) { a.nodes.Store(node, new(byte)) }

func (a *abandonedCalls) on(node string) bool {
	_, found := a.nodes.Load(node)
	return found
}

// abandon notes calls that nobody will wait for any more.
func (d *driver) abandon(ctx context.Context, left ...abandonedCall) error {
	err := d.persist(ctx, func(bool) error {
		return d.write(ctx, func(tx *sql.Tx) error {
			return d.store.InsertEach(ctx, tx, `abandoned_calls (node, call_id, instance, fence)`,
				`ON CONFLICT (node, call_id) DO NOTHING`, len(left),
				func(i int) []any { return []any{left[i].node, left[i].id, left[i].instance, left[i].fence} })
		})
	})
	for _, call := range left {
		d.abandoned.add(call.node)
	}
	return err
}

// recallAbandoned learns of the calls that another process has abandoned, and returns their nodes.
func (m *Manager) recallAbandoned(ctx context.Context, db store.Querier) ([]string, error) {
	nodes, err := store.Select(ctx, db, store.ScanValue[string], `SELECT DISTINCT node FROM abandoned_calls`)
	for _, node := range nodes {
		m.abandoned.nodes.LoadOrStore(node, new(byte))
	}
	return nodes, err
}

// sweepAbandoned begins to cancel the abandoned calls of every node that is connected.
func (m *Manager) sweepAbandoned(ctx context.Context) error {
	nodes, err := m.recallAbandoned(ctx, m.store.Reader)
	for _, node := range nodes {
		if client := m.fleet.Reach(node); client != nil {
			m.cancelAbandoned(ctx, node, client, 0)
		}
	}
	return err
}

// awaitQuiet returns once no abandoned call is running on a node.
func (m *Manager) awaitQuiet(ctx context.Context, node string, client fleet.Link, fence int64) error {
	if !m.abandoned.on(node) {
		return nil
	}
	result := <-m.cancelAbandoned(ctx, node, client, fence)
	if result.Err != nil || m.abandoned.on(node) {
		return errStillRunning
	}
	return nil
}

// cancelAbandoned joins a try that is under way. Fence is that of a claim on the node, or 0.
func (m *Manager) cancelAbandoned(
	ctx context.Context, node string, client fleet.Link, fence int64,
) <-chan singleflight.Result {
	return m.abandoned.cancelling.DoChan(node, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelAbandonedPatience)
		defer cancel()
		mark, _ := m.abandoned.nodes.Load(node)
		left, err := store.Select(ctx, m.store.Reader, func(row store.Row) (call abandonedCall, err error) {
			err = row.Scan(&call.node, &call.id, &call.instance, &call.fence)
			return call, err
		}, `SELECT node, call_id, instance, fence FROM abandoned_calls WHERE node = $1`, node)
		if err != nil {
			return nil, err
		}
		for _, call := range left {
			call.fence = max(call.fence, fence)
			if err := m.cancelOne(ctx, client, call); err != nil {
				return nil, err
			}
		}
		m.abandoned.nodes.CompareAndDelete(node, mark)
		return nil, nil
	})
}

// cancelOne does not acknowledge the result, which keeps the call from ever running again under its id.
func (m *Manager) cancelOne(ctx context.Context, client fleet.Link, call abandonedCall) error {
	// An executor that has been restarted ends by itself what the one before it left.
	if client.Greeting().GetInstance() == call.instance {
		if _, err := cancelCall(ctx, client, call.id, call.fence); err != nil {
			return err
		}
	}
	_, err := m.store.DB.ExecContext(ctx, `DELETE FROM abandoned_calls WHERE node = $1 AND call_id = $2`, call.node,
		call.id)
	return err
}

// cancelCall returns the result of a call once it has ended. One that the node never got does not start.
func cancelCall(ctx context.Context, client fleet.Link, id string, fence int64) (*executorv1.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	call := calls.CollectOnly(id)
	call.Fence = uint64(fence)
	return client.Call(ctx, call, execstream.Hooks{Sent: cancel})
}
