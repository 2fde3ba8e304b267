package calls

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// noModule is a name that no executor knows.
const noModule = "muster.collect-only"

// CollectOnly returns a call that gives the result of an earlier one if the executor has that, and else runs nothing.
func CollectOnly(id string) *executorv1.Call { return &executorv1.Call{Id: id, Module: noModule} }

// NeverArrived reports whether the answer to [CollectOnly] says that the executor never got the earlier call.
func NeverArrived(result *executorv1.Result) bool {
	return result.GetRefused() && strings.Contains(value.MapFromProto(result.GetDisplay()).Text("msg"), noModule)
}

// CollectRest waits for the journaled calls that the resumed attempt has not asked
// for, because it failed first or took another way. It returns the results of those
// that ran. If ctx has ended, they are cancelled.
func (s *Sequence) CollectRest(ctx context.Context) ([]*executorv1.Result, error) {
	s.mu.Lock()
	rest := maps.Clone(s.earlier)
	s.mu.Unlock()
	if len(rest) == 0 {
		return nil, nil
	}
	var results []*executorv1.Result
	for _, number := range slices.Sorted(maps.Keys(rest)) {
		result, err := s.collect(ctx, Key{Attempt: s.attempt, Number: number}, rest[number])
		if err != nil {
			return results, err
		}
		if result != nil {
			results = append(results, result)
		}
	}
	return results, nil
}

// collect returns nil for a call that never reached its node.
func (s *Sequence) collect(ctx context.Context, key Key, record Record) (*executorv1.Result, error) {
	if record.Result != nil {
		return record.Result, nil
	}
	// Every other executor ends with the process that started it.
	if record.Node == "" {
		return nil, ErrExecutorGone
	}
	defer s.layer.Void()
	answer, _, err := s.deliver(ctx, Delivery{
		Key:    key,
		Record: record,
		Target: transport.Target{Kind: transport.Enrolled, Address: record.Node},
		Call:   CollectOnly(key.ID()),
	})
	if err != nil {
		return nil, err
	}
	if NeverArrived(answer.Result) {
		answer.Acknowledge()
		return nil, nil
	}
	return answer.Result, s.record(key, answer)
}
