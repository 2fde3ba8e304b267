package calls

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

const (
	// largestGuess bounds the bytes of the calls that one call carries.
	largestGuess = 1 << 20
	// rehearsalsPerGuess leaves room for the tasks that are skipped, or make no call.
	rehearsalsPerGuess = 4
)

// ErrUnforeseeable ends a rehearsal at a call that cannot be observed ahead.
var ErrUnforeseeable = errors.New("the call cannot be observed ahead")

// Ahead lets a call take part in observing ahead.
type Ahead struct {
	// Outlook is that of the task's host. If it is nil, nothing is observed.
	Outlook *Outlook
	// Foresee, if set, rehearses what will follow the call, for as long as the rehearsal wants more.
	Foresee func(*Rehearsal)
	// Most caps the calls that are guessed.
	Most int
}

// Rehearsal collects the calls that coming tasks would make, and sends none.
type Rehearsal struct {
	outlook *Outlook
	secrets *mask.Set
	// carrier is the call that will take them along.
	carrier    Request
	carrierKey Key
	began      vantage
	window     int

	guesses               []guess
	calls                 [][]byte
	size, rehearsed, gaps int
}

type guess struct {
	key    Key
	digest digest
}

// rehearse gives a call those that are likely to follow it. It returns nil if none is to be guessed.
func (l *Layer) rehearse(key Key, request Request) *Rehearsal {
	ahead := request.Ahead
	if ahead.Outlook == nil {
		return nil
	}
	epoch := l.epoch.Load()
	window := min(ahead.Outlook.nextWindow(epoch, l.calm.Load()), ahead.Most)
	// The items of a loop that are on their way together cannot each guess at the rest.
	if window == 0 || ahead.Foresee == nil || !request.Observable || request.Slot.follows() || l.jobs.mayRun() {
		return nil
	}
	r := &Rehearsal{
		outlook: ahead.Outlook, secrets: l.Secrets.Tentative(func() {}), carrier: request, carrierKey: key, window: window,
		began: vantage{target: request.Target, epoch: epoch, sent: time.Now()},
	}
	ahead.Foresee(r)
	request.Call.Ahead = r.calls
	return r
}

// end keeps what the node has observed. That came after the carrier's own change, which so voids none of it.
func (r *Rehearsal) end(results [][]byte, carrierVoided bool, lost func() bool) {
	if r == nil {
		return
	}
	from := r.began
	from.lost = lost
	if carrierVoided {
		from.epoch++
	}
	r.outlook.keep(r, results, &from)
}

// LeaveGap notes an attempt whose calls cannot be guessed before results that are still to come.
func (r *Rehearsal) LeaveGap() { r.gaps++ }

// Discloses reports whether a call holds a secret that the node is not being sent anyway.
func (r *Rehearsal) Discloses(call *executorv1.Call) bool {
	for _, secret := range call.GetSecrets() {
		same := func(sent []byte) bool { return bytes.Equal(sent, secret) }
		if !slices.ContainsFunc(r.carrier.Call.GetSecrets(), same) {
			return true
		}
	}
	return false
}

// Full reports whether the rehearsal wants no more.
func (r *Rehearsal) Full() bool {
	return len(r.guesses) >= r.window || r.rehearsed >= rehearsalsPerGuess*r.window
}

// Begin starts the calls of an attempt that is only rehearsed.
func (r *Rehearsal) Begin(attempt string) *Sequence {
	r.rehearsed++
	return &Sequence{attempt: attempt, rehearsal: r}
}

// take notes a call. It returns the result if that has been observed already, and nil if it has yet to come.
func (r *Rehearsal) take(key Key, request Request) (*executorv1.Result, error) {
	if key.Attempt == r.carrierKey.Attempt && key.Number <= r.carrierKey.Number {
		return nil, nil
	}
	call := request.Call
	// To become another user is to log in, which may fail, and be counted against the account.
	logsIn := call.GetBecome() != nil && !proto.Equal(call.GetBecome(), r.carrier.Call.GetBecome())
	if !request.Observable || request.Target != r.began.target || logsIn || len(r.guesses) >= r.window {
		return nil, ErrUnforeseeable
	}
	sum, encoded, err := digestOf(call)
	if seen, found := r.outlook.find(key); found && seen.digest == sum {
		result := seen.result(r.secrets)
		if len(result.GetSecrets()) > 0 { // They are not registered before the task's turn.
			return nil, ErrUnforeseeable
		}
		return result, nil
	}
	if call.GetTimeoutMs() > 0 {
		encoded, err = proto.Marshal(call)
	}
	if err != nil || r.size+len(encoded) > largestGuess {
		return nil, ErrUnforeseeable
	}
	r.size += len(encoded)
	r.guesses = append(r.guesses, guess{key, sum})
	r.calls = append(r.calls, encoded)
	return nil, nil
}

// sendRehearsed answers as a converged node would, unless the real answer is known.
func (s *Sequence) sendRehearsed(key Key, request Request) (*executorv1.Result, error) {
	result, err := s.rehearsal.take(key, request)
	if result != nil || err != nil {
		return result, err
	}
	s.guessed = true
	return &executorv1.Result{}, nil
}

// Guessed reports whether a rehearsed attempt was given a result that is made up.
func (s *Sequence) Guessed() bool { return s.guessed }
