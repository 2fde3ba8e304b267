package calls

import (
	"crypto/sha256"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// Observing ahead saves round trips, and decides nothing. A call carries a guess at the calls that will follow it, and
// the node answers those that find nothing to do. Each task is still evaluated in its turn. It takes such an answer
// only if it makes the very call that was guessed, and nothing that may have changed a node has ended meanwhile.
// A wrong guess therefore costs time alone, and the journal need not know of any.

const (
	// firstWindow is how many calls are guessed at first. It grows while all are used, up to largestWindow.
	firstWindow, largestWindow, windowGrowth = 12, 256, 4
	// FreshFor bounds how long an observation waits for its task, as behind a slower host.
	FreshFor = 30 * time.Second
	// rehearsalsPerCall is how many rehearsals a round trip is worth.
	rehearsalsPerCall = 4
	// mostBarren caps the doublings of the rest after guesses in vain.
	mostBarren = 7
)

// Void makes all that has been observed so far useless. It follows whatever may have changed a node, and any wait.
func (l *Layer) Void() { l.epoch.Add(1) }

// endCall voids observations if a call may have had an effect, and reports whether it has.
func (l *Layer) endCall(request Request, result *executorv1.Result) (voided bool) {
	applied := result.GetChanged() && request.Call.GetMode() == executorv1.Mode_MODE_UNSPECIFIED
	harmless := request.Observable && result != nil && !result.GetFailed() && !applied && !result.GetActed()
	l.calm.Store(harmless)
	l.jobs.note(request.Call, result)
	if !harmless {
		l.Void()
	}
	return !harmless
}

// Outlook holds what has been observed ahead for one host. The zero value is ready.
type Outlook struct {
	mu       sync.Mutex
	observed map[Key]observation
	// window is how many calls to guess next. It is 0 until the run has been quiet for the length of a call.
	window int
	// streak counts the observations that were used since one was last wasted.
	streak int
	// outgrown is set if the last guess was cut short by the window, and wasted if it was too long.
	outgrown, wasted bool
	// resting counts the calls that are to go by before the next guess, after one that gained little.
	resting int
	// barren counts the guesses in a row of which the node has answered nothing, as an older executor never does.
	barren int
	// gaps counts the attempts that the last guess had to leave out, and that have yet to make their calls.
	gaps int
	// lastEpoch is the run's epoch when the host's last call began, if it has made one.
	lastEpoch uint64
	hasCalled bool
}

// observation is a node's answer to a call that has yet to be made.
type observation struct {
	digest digest
	// answer stays encoded until its turn, which takes less memory.
	answer []byte
	*vantage
}

// result returns nil if the node has sent something else.
func (o observation) result(secrets *mask.Set) *executorv1.Result {
	result := &executorv1.Result{}
	if secrets.Unmarshal(o.answer, result) != nil {
		return nil
	}
	result.Observed = nil
	return result
}

// vantage is where and when calls were observed.
type vantage struct {
	target transport.Target
	epoch  uint64
	sent   time.Time
	// lost is [Answer.Lost].
	lost func() bool
}

func (v *vantage) holds(epoch uint64) bool {
	return v.epoch == epoch && time.Since(v.sent) < FreshFor && (v.lost == nil || !v.lost())
}

type digest [sha256.Size]byte

// digestOf stands for all of a call but its id and its time limit. It also gives that much of the call, encoded.
func digestOf(call *executorv1.Call) (sum digest, encoded []byte, err error) {
	id, limit := call.GetId(), call.GetTimeoutMs()
	call.Id, call.TimeoutMs = "", 0
	encoded, err = proto.MarshalOptions{Deterministic: true}.Marshal(call)
	call.Id, call.TimeoutMs = id, limit
	return sha256.Sum256(encoded), encoded, err
}

func (o *Outlook) find(key Key) (observation, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	seen, found := o.observed[key]
	return seen, found
}

// take returns the result of a call if that has been observed, and still holds.
func (o *Outlook) take(layer *Layer, key Key, request Request) *executorv1.Result {
	if o == nil {
		return nil
	}
	seen, found := o.find(key)
	if !found {
		return nil
	}
	request.Slot.Await() // An earlier item of the loop may be about to change something.
	sum, _, err := digestOf(request.Call)
	same := err == nil && sum == seen.digest && request.Target == seen.target

	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.observed, key)
	if !same || !seen.holds(layer.epoch.Load()) {
		o.wasted = true
		return nil
	}
	o.streak++
	return seen.result(layer.Secrets)
}

// nextWindow is told of each call that must travel, and says how many others it may carry.
// A host's first call goes by whether the run's last one has found its node converged.
func (o *Outlook) nextWindow(epoch uint64, calm bool) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	for key, seen := range o.observed {
		if !seen.holds(epoch) {
			delete(o.observed, key)
			o.wasted = true
		}
	}
	switch {
	case o.wasted:
		o.window = 2 * o.streak
		o.streak = 0
	case o.outgrown:
		o.window *= windowGrowth
	}
	if o.hasCalled && o.lastEpoch == epoch || !o.hasCalled && calm {
		o.window = max(o.window, firstWindow)
	}
	o.window = min(o.window, largestWindow)
	o.outgrown, o.wasted = false, false
	o.lastEpoch, o.hasCalled = epoch, true
	o.gaps--
	if o.resting > 0 {
		o.resting--
		return 0
	}
	if o.gaps == 0 && len(o.observed) > 0 { // This call was the last gap, so a new guess would only repeat the old.
		return 0
	}
	return o.window
}

// keep stores the results of a rehearsal's calls, which are those up to the first that the node would not answer.
func (o *Outlook) keep(r *Rehearsal, results [][]byte, from *vantage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	results = results[:min(len(results), len(r.guesses))] // A node is not trusted to count.
	if o.observed == nil && len(results) > 0 {
		o.observed = make(map[Key]observation, len(results))
	}
	for i, result := range results {
		o.observed[r.guesses[i].key] = observation{r.guesses[i].digest, result, from}
	}
	o.wasted = o.wasted || len(results) < len(r.guesses)
	o.outgrown = r.Full()
	o.gaps = r.gaps
	o.resting = max(0, r.rehearsed/rehearsalsPerCall-len(r.guesses))
	if len(results) > 0 {
		o.barren = 0
	} else if len(r.guesses) > 0 {
		o.resting += 1<<o.barren - 1
		o.barren = min(o.barren+1, mostBarren)
	}
}
