package worker

import (
	"cmp"
	"context"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/proto/mask"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// scheduler implements [engine.Scheduler] by asking the server. It commits the journal before
// each question, since the server acts on the answer. The server itself answers a cancellation.
type scheduler struct {
	*pace
	server  *server
	secrets *mask.Set
	files   *files
	gated   gateHosts

	// prompting puts one question at a time.
	prompting sync.Mutex
}

func (s *scheduler) BeginPlay(_ context.Context, play engine.Play) (engine.Schedule, error) {
	// With a misspelt pattern, no gate would judge anything.
	ungated, err := s.gated.leftOut(!play.Whole && len(play.Hosts) > 0)
	if err != nil {
		return engine.Schedule{}, err
	}
	s.server.sync()
	request := &workerv1.BeginPlayRequest{Play: describePlay(s.secrets, play), Ungated: ungated}
	reply := must(s.server.client.BeginPlay(context.Background(), request))
	if reply.GetStop() {
		return engine.Schedule{}, engine.ErrStopped
	}
	return engine.Schedule{
		Waves:   int(reply.GetWaves()),
		Rounds:  reply.GetRounds(),
		Gather:  reply.GetGather(),
		LeftOut: reply.GetLeftOut(),
	}, nil
}

func (s *scheduler) BeginWave(_ context.Context, play, number int) (engine.Wave, error) {
	s.server.sync()
	request := &workerv1.BeginWaveRequest{Play: uint32(play), Number: uint32(number)}
	reply := must(s.server.client.BeginWave(context.Background(), request))
	if reply.GetStop() {
		return engine.Wave{}, engine.ErrStopped
	}
	chosen := reply.GetWave()
	wave := engine.Wave{
		Hosts: chosen.GetHosts(), LeftOut: map[string]string{}, Owed: owedIn(chosen),
		MostFailures: int(chosen.GetMostFailures()), Waves: int(reply.GetWaves()),
	}
	for _, host := range chosen.GetHeld() {
		wave.LeftOut[host] = ReasonHeld
	}
	for _, size := range chosen.GetRounds() {
		wave.Rounds = append(wave.Rounds, int(size))
	}
	return wave, nil
}

// ReasonHeld says why a node under a hold is left out of a play.
const ReasonHeld = "is held"

func owedIn(wave *journalv1.RosterWave) map[string][]string {
	owed := map[string][]string{}
	for host, handlers := range wave.GetOwed() {
		owed[host] = handlers.GetNames()
	}
	return owed
}

func (s *scheduler) EndWave(report engine.WaveReport) error {
	ranOnce, onceErr := encodeRanOnce(report.RanOnce)
	ungated, gatesErr := s.gated.leftOut(false)
	request := &workerv1.EndWaveRequest{
		Play:    uint32(report.Play),
		Number:  uint32(report.Number),
		Last:    report.Last,
		Halt:    report.Halt,
		RanOnce: ranOnce,
		Ungated: ungated,
	}
	// Files that no task was known to write, such as those of a program that it left running.
	filesErr := s.files.keep()
	if err := cmp.Or(onceErr, gatesErr, filesErr); err != nil && request.GetHalt() == "" {
		request.Halt = err.Error()
	}
	request.Halt = valid(s.secrets.Text(request.GetHalt()))
	for _, host := range report.Hosts {
		request.Hosts = append(request.Hosts, describeHost(s.secrets, host))
	}
	s.server.sync()
	if must(s.server.client.EndWave(context.Background(), request)).GetStop() {
		return engine.ErrStopped
	}
	return nil
}

var fates = map[engine.HostState]workerv1.HostFate{
	engine.HostInterrupted: workerv1.HostFate_HOST_FATE_UNSPECIFIED,
	engine.HostFinished:    workerv1.HostFate_HOST_FATE_FINISHED,
	engine.HostFailed:      workerv1.HostFate_HOST_FATE_FAILED,
	engine.HostUnreachable: workerv1.HostFate_HOST_FATE_UNREACHABLE,
	engine.HostPassedOver:  workerv1.HostFate_HOST_FATE_PASSED_OVER,
}

func describeHost(secrets *mask.Set, host engine.HostReport) *workerv1.HostReport {
	report := &workerv1.HostReport{
		Fate:             fates[host.State],
		Updated:          uint32(host.Updated),
		Called:           host.Called,
		Touched:          host.Touched,
		Tried:            host.Tried && !host.Left,
		Owed:             host.Owed,
		Lost:             host.Lost,
		Cleared:          host.Cleared,
		TouchedDelegates: describeHosts(secrets, host.TouchedDelegates),
	}
	for _, name := range host.Owed {
		report.ShownOwed = append(report.ShownOwed, valid(secrets.Name(name)))
	}
	return report
}

func (s *scheduler) Confirm(ctx context.Context, prompt engine.Prompt) error {
	s.prompting.Lock()
	defer s.prompting.Unlock()
	s.server.sync()
	request := &workerv1.ConfirmRequest{Id: prompt.ID, Task: prompt.Task, Text: valid(s.secrets.Text(prompt.Text))}
	reply, err := s.server.client.Confirm(ctx, request)
	if ctx.Err() != nil { // The task's own timeout, or a cancellation.
		return context.Cause(ctx)
	}
	if must(reply, err).GetStop() {
		s.interrupt()
		return context.Canceled
	}
	return nil
}
