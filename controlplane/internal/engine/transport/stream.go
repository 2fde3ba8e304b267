package transport

import (
	"context"
	"sync"
	"time"

	"github.com/musterfleet/muster/proto/execstream"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// dismissPatience bounds the wait for another login's executor, whose stream may have stalled.
const dismissPatience = 5 * time.Second

// Stream is one use of the stream to an executor.
type Stream struct {
	*execstream.Client
	pool  *Pool
	place *place
}

// Release lets the pool close the stream, if another needs its place.
func (s *Stream) Release() { s.pool.vacate(s.place, true) }

// Call is [execstream.Client.Call], once the node's other logins have no process left of an account that the call
// might change.
func (s *Stream) Call(ctx context.Context, call *executorv1.Call, hooks execstream.Hooks) (*executorv1.Result, error) {
	for _, other := range s.pool.children.note(s.place.target, s.Client, call.GetBecome()) {
		dismissChildren(ctx, other, call)
	}
	return s.Client.Call(ctx, call, hooks)
}

// dismissChildren sends a call that does nothing. An executor ends its children before any that may change the node.
func dismissChildren(ctx context.Context, client *execstream.Client, cause *executorv1.Call) {
	ctx, cancel := context.WithTimeout(ctx, dismissPatience)
	defer cancel()
	call := &executorv1.Call{Id: cause.GetId() + "/dismiss", Fence: cause.GetFence()}
	_, _ = client.Call(ctx, call, execstream.Hooks{}) // If the stream has ended, so have the children.
	client.Acknowledge(call.GetId())
}

// keptChildren knows which executors may keep a child of a user other than root. The zero value is ready.
type keptChildren struct {
	mu sync.Mutex
	// byNode holds them by the user who logged in, and then by their target.
	byNode map[node]map[string]map[Target]*execstream.Client
}

// node is what the targets of one machine have in common.
type node struct {
	kind          Kind
	address, port string
}

func nodeOf(target Target) node { return node{target.Kind, target.Address, target.SSH.Port} }

// note takes account of a call. It returns, and forgets, the executors of other login users on the same node.
func (k *keptChildren) note(target Target, client *execstream.Client, become *executorv1.Become) []*execstream.Client {
	k.mu.Lock()
	defer k.mu.Unlock()
	var others []*execstream.Client
	logins := k.byNode[nodeOf(target)]
	for user, clients := range logins {
		if user == target.User {
			continue
		}
		for _, other := range clients {
			others = append(others, other)
		}
		delete(logins, user)
	}
	if become == nil || become.GetUser() == "root" {
		return others
	}

	if k.byNode == nil {
		k.byNode = map[node]map[string]map[Target]*execstream.Client{}
	}
	if logins == nil {
		logins = map[string]map[Target]*execstream.Client{}
		k.byNode[nodeOf(target)] = logins
	}
	if logins[target.User] == nil {
		logins[target.User] = map[Target]*execstream.Client{}
	}
	logins[target.User][target] = client
	return others
}

func (k *keptChildren) forget(target Target) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.byNode[nodeOf(target)][target.User], target)
}
