package executor

import (
	"context"
	"strconv"
	"time"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

const (
	// observingTime is how long a result may be kept waiting while the calls that it came with are observed.
	observingTime = 2 * time.Second
	// largestObserved bounds the bytes that they add to it.
	largestObserved = 512 << 10
)

// runWithAhead runs a call, and then observes those that it carries.
func (e *Executor) runWithAhead(ctx context.Context, c *call, request *executorv1.Call) *executorv1.Result {
	ahead := request.GetAhead()
	request.Ahead = nil
	began := time.Now()
	result := e.run(ctx, c, request)
	if len(ahead) == 0 || endsObserving(request, result) {
		return result
	}
	patience := observingTime
	if limit := time.Duration(request.GetTimeoutMs()) * time.Millisecond; limit > 0 {
		patience = min(patience, (limit-time.Since(began))/4) // The task must not run out of time for others' sake.
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	// A goroutine of its own, since a system call on a dead mount heeds no context.
	results := make(chan []byte, len(ahead))
	go e.observe(ctx, c.id, ahead, results)
	for {
		select {
		case observed, more := <-results:
			if !more {
				return result
			}
			result.Observed = append(result.Observed, observed)
		case <-ctx.Done():
			return result
		}
	}
}

// observe answers calls in order, up to the first that would change something or fail.
func (e *Executor) observe(ctx context.Context, carrier string, ahead [][]byte, results chan<- []byte) {
	defer close(results)
	secrets := e.Secrets()
	size := 0
	for i, encoded := range ahead {
		request := &executorv1.Call{}
		if secrets.Unmarshal(encoded, request) != nil {
			return
		}
		request.Id = carrier + "+" + strconv.Itoa(i)
		request.Observe = true
		result := e.run(ctx, nil, request)
		result.CallId = ""
		answer, err := secrets.Marshal(result)
		size += len(answer)
		if err != nil || ctx.Err() != nil || result.GetFailed() || size > largestObserved {
			return
		}
		results <- answer
		if endsObserving(request, result) {
			return
		}
	}
}

// endsObserving reports whether the calls after this one were guessed in vain. Those of a why-run say what the earlier
// ones would have changed.
func endsObserving(request *executorv1.Call, result *executorv1.Result) bool {
	return result.GetFailed() || result.GetChanged() && request.GetMode() == executorv1.Mode_MODE_WHY_RUN
}
