// Package worker is the process in which a project's code runs. It compiles a
// snapshot and takes one wave through the engine. Enrolled nodes, the journal and
// history lie behind its stream to the server, and it ends when that does.
package worker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/wire"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

type worker struct {
	linked     runner.Linked
	secrets    *mask.Set
	server     *server
	journal    *journal
	fleet      *fleet
	assignment *apiv1.WorkerOrder_Assignment
	// greeted maps the name of an enrolled node to its journalingNode.
	greeted sync.Map
}

// Run serves the stream on file descriptor 3, in the project's directory.
func Run(linked runner.Linked) error {
	inherited := os.NewFile(3, "server")
	// The copy, unlike the original, is closed to the programs that the project starts.
	stream, err := net.FileConn(inherited)
	if err != nil {
		return errors.New("only muster server starts this command")
	}
	if err := errors.Join(inherited.Close(), hideMemory()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	w := &worker{linked: linked, secrets: mask.NewSet(), server: newServer(wire.New(stream), cancel), fleet: newFleet()}
	w.journal = newJournal(w.server, w.fleet, w.secrets)
	ending, err := w.work(ctx)
	if err != nil {
		ending.Error = valid(w.secrets.Text(source.Explain(err, w.secrets.Hide)))
	}
	w.server.tell(&apiv1.WorkerReport{Report: &apiv1.WorkerReport_Ending_{Ending: ending}})
	return w.server.conn.Flush()
}

// prepare takes in what comes before the assignment.
func (w *worker) prepare() error {
	var archive bytes.Buffer
	for w.assignment == nil {
		order := &apiv1.WorkerOrder{}
		if err := w.server.conn.Receive(order); err != nil {
			return err
		}
		archive.Write(order.GetProject())
		if facts := order.GetFacts(); facts != nil {
			w.fleet.stored[facts.GetNode()] = facts.GetFacts()
		}
		if err := w.journal.load(order.GetJournal()); err != nil {
			return err
		}
		w.assignment = order.GetAssignment()
	}
	w.server.steer(w.assignment.GetSteering(), false)
	go w.server.listen()
	return snapshot.Unpack(&archive, ".")
}

func (w *worker) work(ctx context.Context) (*apiv1.WorkerReport_Ending, error) {
	ending := &apiv1.WorkerReport_Ending{}
	if err := w.prepare(); err != nil {
		return ending, err
	}
	request := w.request()
	if err := w.supply(&request); err != nil {
		return ending, err
	}
	if err := w.equip(ctx, &request); err != nil {
		return ending, err
	}
	session, err := runner.Open(w.linked, request)
	if err != nil {
		return ending, err
	}
	defer session.Close()
	if err := w.loadInventory(ctx, session); err != nil {
		return ending, err
	}
	if w.assignment.GetRunId() == "" {
		ending.Roster, err = w.survey(ctx, session)
		return ending, err
	}
	return ending, w.converge(ctx, session, ending)
}

// survey compiles the playbooks, and lists their hosts in the order of the plays.
func (w *worker) survey(ctx context.Context, session *runner.Session) (*apiv1.Roster, error) {
	plan, err := session.Compile()
	if err != nil {
		return nil, err
	}
	roster, listed := &apiv1.Roster{}, map[string]bool{}
	for _, play := range plan.Plays {
		_, names, err := session.Engine().Hosts(ctx, play)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if !listed[name] {
				listed[name] = true
				roster.Hosts = append(roster.Hosts, &apiv1.RosterHost{Name: name, Shown: valid(w.secrets.Text(name))})
			}
		}
	}
	// A fault in the rollback playbook must not wait until it is needed.
	policy := w.assignment.GetPolicy()
	if rollback := policy.GetRollbackPlaybook(); rollback != "" {
		if _, err := session.Compiler.Compile([]string{rollback}); err != nil {
			return nil, err
		}
	}
	if policy.GetDelegates() == "" {
		return roster, nil
	}
	delegates, err := session.Inventory.Hosts(policy.GetDelegates())
	if err == nil && len(delegates) == 0 {
		err = fmt.Errorf("--delegates %s matches no host", policy.GetDelegates())
	}
	for _, host := range delegates {
		roster.Delegates = append(roster.Delegates, host.Name)
	}
	return roster, err
}

func (w *worker) converge(ctx context.Context, session *runner.Session, ending *apiv1.WorkerReport_Ending) error {
	plan, err := session.Compile()
	if err != nil {
		return err
	}
	hosts := w.assignment.GetRoster().GetHosts()
	run := session.Engine()
	run.RunID, run.Journal, run.Fleet, run.Owed = w.assignment.GetRunId(), w.journal, w.fleet, map[string][]engine.Debt{}
	run.World = world{World: run.World, worker: w}
	names := make([]string, len(hosts))
	for i, host := range hosts {
		names[i] = host.GetName()
		for _, owed := range host.GetOwed() {
			run.Owed[names[i]] = append(run.Owed[names[i]], engine.Debt{Play: int(owed.GetPlay()), Handler: owed.GetName()})
		}
	}
	run.Limit = strings.Join(names, ",") + ","
	verdict, err := run.Run(ctx, plan)
	if err != nil {
		session.Say(event.Error, "%s", source.Explain(err, w.secrets.Hide))
	}
	w.fleet.report(w.server, w.secrets)
	ending.Roster = &apiv1.Roster{Hosts: hosts}
	for _, host := range hosts {
		ending.Results = append(ending.Results, w.judge(host, verdict))
	}
	return err
}

// judge says how a host fared, and brings its entry in the roster up to date.
func (w *worker) judge(host *apiv1.RosterHost, verdict engine.Verdict) *apiv1.RolloutHost {
	fate, played := verdict.Hosts[host.GetName()]
	result := &apiv1.RolloutHost{State: apiv1.HostState_HOST_STATE_SUCCEEDED, Updated: uint32(fate.Updated)}
	switch {
	case w.journal.stopped(host.GetName()):
		result.State = apiv1.HostState_HOST_STATE_MISSED
	case fate.Unreachable:
		result.State = apiv1.HostState_HOST_STATE_UNREACHABLE
	case fate.Failed:
		result.State = apiv1.HostState_HOST_STATE_FAILED
	case !played || !verdict.Complete || w.journal.stopped(""):
		result.State = apiv1.HostState_HOST_STATE_MISSED
	}
	if host.Touched = w.journal.touched(host.GetName()); played {
		host.Owed = nil
		for _, debt := range fate.Owed {
			host.Owed = append(host.Owed, &apiv1.OwedHandler{Play: uint32(debt.Play), Name: debt.Handler})
		}
	}
	for _, owed := range host.GetOwed() {
		result.OwedHandlers = append(result.OwedHandlers, valid(w.secrets.Text(owed.GetName())))
	}
	return result
}

// valid makes text fit for a string field.
func valid(text mask.Text) string { return strings.ToValidUTF8(text.String(), "\ufffd") }
