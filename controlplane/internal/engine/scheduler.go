package engine

import (
	"context"
	"errors"
)

// ErrStopped, from a [Scheduler], ends a run that has not broken: it was cancelled, or a wave did not pass.
var ErrStopped = errors.New("the run was stopped")

// Scheduler decides when each wave and each task may begin. It changes nothing
// else about what a playbook means. Each method may wait as long as it likes. A
// resumed run asks about its plays and waves again, and must get the same answers.
type Scheduler interface {
	// BeginPlay divides a play into waves.
	BeginPlay(context.Context, Play) (Schedule, error)
	// BeginWave returns once a wave may begin. Number counts from 0 in each play.
	BeginWave(ctx context.Context, play, number int) (Wave, error)
	// EndWave returns once the wave has passed. It is also told of one that was interrupted.
	EndWave(WaveReport) error

	// BeginTask returns once an attempt may begin, or the run's context has ended. It calls
	// waiting before it blocks. EndTask follows when the attempt's outcome has been journaled.
	BeginTask(attempt Attempt, waiting func())
	EndTask(host string)
	// AfterEachPause sets what to call when a pause ends, before any attempt begins, even if none was held back.
	AfterEachPause(ended func())
	// Idle runs wait in the middle of an attempt, at a point where nothing is lost if the process ends.
	Idle(host string, wait func())
	// Confirm returns once somebody has approved a prompt.
	Confirm(context.Context, Prompt) error
}

// Attempt describes one to a scheduler. A host makes one at a time.
type Attempt struct {
	Host string
	// Task is the same for all items and retries of one task.
	Task Task
	// Resumed is set if it has a call to collect. It must then not be held back.
	Resumed bool
}

// Task is one that hosts are working on.
type Task interface {
	// ShownName has been masked. It is empty until the task has been announced.
	ShownName() string
}

// Play describes a play to a scheduler.
type Play struct {
	Index int
	Name  string
	// Hosts are those that have not failed, in the play's order.
	Hosts []string
	// Whole is set if the play is on localhost alone, or cannot change a node.
	Whole bool
	// Gathers is set if it begins by gathering facts, and Serial if it has several batches of its own.
	Gathers, Serial bool
	// Provisional is set in a forecast if an earlier play may change its hosts.
	Provisional bool
	// Labels holds, by host, its values of those of [Options.Labels] that it has.
	Labels map[string]map[string]string
}

// Schedule is how a play is to run.
type Schedule struct {
	Waves int
	// Rounds is set if a wave may have [Wave.Rounds].
	Rounds bool
	// Gather lists the hosts whose facts are to be gathered before the first wave.
	Gather []string
	// LeftOut gives the reason for each host that is in no wave. It still counts as one of the play's.
	LeftOut map[string]string
}

// Wave is the hosts that may now go through a play.
type Wave struct {
	Hosts []string
	// LeftOut is as in [Schedule], for hosts that were to be in this wave.
	LeftOut map[string]string
	// Owed holds, by host, the handlers that an earlier run has left owed.
	Owed map[string][]string
	// Rounds, unless empty, says how many of the hosts go through the play together, round
	// after round. Once more than MostFailures have failed, no further round, or batch of the play's own, begins.
	Rounds       []int
	MostFailures int
	// Waves, unless 0, replaces the number that the play was expected to have.
	Waves int
}

// WaveReport is how a wave ended.
type WaveReport struct {
	Play, Number int
	// Hosts has an entry for each of the wave's, in their order.
	Hosts []HostReport
	// Last is set if the playbook has ended the play, so that its further waves have nothing to do.
	Last bool
	// Halt says why the run cannot go on, whatever the scheduler would allow.
	Halt string
	// RanOnce holds the tasks that a retry must not repeat.
	RanOnce RanOnce
}

// HostReport is how a host stands after a wave.
type HostReport struct {
	Name  string
	State HostState
	// Updated counts the resources that this wave has updated.
	Updated int
	// Called is set if it was sent a call, and Touched if a task has changed it, or may have.
	Called, Touched bool
	// Tried is set if a task that could change it has succeeded, whether or not it had to. Left is set by end_host.
	Tried, Left bool
	// TouchedDelegates are the other hosts that its tasks have touched.
	TouchedDelegates []string
	// Lost and Cleared are set if it has finished only thanks to ignore_unreachable, or to clear_host_errors.
	Lost, Cleared bool
	// Owed lists the handlers that a later run must make up for.
	Owed []string
}

// HostState is how far a host has come in a play.
type HostState uint8

// The states.
const (
	// HostInterrupted is a host that was stopped before the end of the play.
	HostInterrupted HostState = iota
	HostFinished
	HostFailed
	HostUnreachable
	// HostPassedOver is a host whose batch the playbook has left out, by ending the play, or whose round never began.
	HostPassedOver
)

// Prompt is the question of a task that waits for a person.
type Prompt struct {
	// ID tells it from all others, and Task from those of other tasks.
	ID, Task string
	// Text has been masked.
	Text string
}

// unscheduled runs each play as one wave, at once.
type unscheduled struct{ hosts []string }

func (s *unscheduled) BeginPlay(_ context.Context, play Play) (Schedule, error) {
	s.hosts = play.Hosts
	return Schedule{Waves: 1}, nil
}

func (s *unscheduled) BeginWave(context.Context, int, int) (Wave, error) {
	return Wave{Hosts: s.hosts}, nil
}

func (*unscheduled) EndWave(WaveReport) error              { return nil }
func (*unscheduled) BeginTask(Attempt, func())             {}
func (*unscheduled) AfterEachPause(func())                 {}
func (*unscheduled) EndTask(string)                        {}
func (*unscheduled) Idle(_ string, wait func())            { wait() }
func (*unscheduled) Confirm(context.Context, Prompt) error { return nil }
