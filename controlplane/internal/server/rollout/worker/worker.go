// Package worker is the process in which a project's code runs. It compiles a
// snapshot and takes it through the engine, as one run. Enrolled nodes, the
// journal and the scheduler lie behind its connection to the server, and it ends when that does.
package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/mask"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

type worker struct {
	linked     runner.Linked
	secrets    *mask.Set
	server     *server
	assignment *workerv1.GetAssignmentResponse

	pace    *pace
	journal *journal
	history *history
	fleet   *fleet
	files   *files
}

// Run serves the connection on file descriptor 3, in the project's directory.
func Run(linked runner.Linked) error {
	server, err := dialServer()
	if err != nil {
		return err
	}
	if err := hideMemory(); err != nil {
		return err
	}
	ctx, interrupt := context.WithCancel(context.Background())
	defer interrupt()
	w := &worker{linked: linked, secrets: mask.NewSet(), server: server}
	w.assignment = must(server.client.GetAssignment(context.Background(), &workerv1.GetAssignmentRequest{}))
	w.pace = newPace(w.assignment.GetSteering(), interrupt, server.reportDrained)
	w.journal = newJournal(server, w.secrets)
	w.fleet = newFleet(server, w.secrets)
	server.open(w.pace.steer)

	ending := &workerv1.EndRequest{}
	if err := w.work(ctx, ending); err != nil {
		ending.Error = valid(w.secrets.Text(source.Explain(err, w.secrets.Hide)))
	}
	server.sync()
	_, _ = server.client.End(context.Background(), ending) // The server ends this process as soon as it has heard.
	return nil
}

// work builds everything as the first worker found it, and only then lays down what the run has written since.
func (w *worker) work(ctx context.Context, ending *workerv1.EndRequest) (err error) {
	if err := w.journal.read(w.server); err != nil {
		return err
	}
	w.files, err = openFiles(w.server, w.assignment)
	if err != nil {
		return err
	}
	request := w.request()
	if err := w.serveKey(&request); err != nil {
		return err
	}
	if err := w.readStores(ctx, &request); err != nil {
		return err
	}
	if err := w.collectInputs(&request); err != nil {
		return err
	}
	if err := w.prepareProject(ctx, &request); err != nil {
		return err
	}
	session, err := runner.Open(w.linked, request)
	if err != nil {
		return err
	}
	defer session.Close()
	session.Compiler.Files.RecordVersions(w.journal.fileContents, w.journal.recordFileContent)
	if err := w.loadInventory(ctx, session); err != nil {
		return err
	}
	plan, err := session.Compile()
	if err != nil {
		return err
	}
	// A fault in these variables is one of the project, as a fault in its playbooks is.
	if len(plan.Plays) > 0 {
		if err := session.Inventory.UsePlaybookDir(plan.Plays[0].Dir); err != nil {
			return err
		}
	}
	return w.run(ctx, session, plan, ending)
}

func (w *worker) run(
	ctx context.Context, session *runner.Session, plan *playbook.Plan, ending *workerv1.EndRequest,
) error {
	if !w.assignment.GetPlanned() {
		stop, err := w.plan(ctx, session, plan)
		if stop || err != nil {
			return err
		}
	}
	if err := w.files.restoreOwn(); err != nil {
		return err
	}
	// muster's own files would end with the rollout, while a plugin's store may be anywhere.
	if !session.Settings().FactCache.InFiles() {
		if err := session.OpenFactCache(ctx); err != nil {
			return err
		}
	}
	if err := session.StartCallbacks(ctx); err != nil {
		return err
	}
	run := session.Engine()
	run.RunID = w.assignment.GetRunId()
	run.Journal = w.journal
	run.Fleet = w.fleet
	run.Nodes = &nodes{
		server: w.server, secrets: w.secrets, direct: calls.Direct{Streams: session.Streams(), Journal: w.journal},
		owner: w.assignment.GetJobOwner(), undoes: w.assignment.GetUndoes(),
	}
	ranOnce, err := decodeRanOnce(w.assignment.GetRanOnce())
	if err != nil {
		return err
	}
	run.RanOnce = ranOnce

	waves := &scheduler{pace: w.pace, server: w.server, secrets: w.secrets, files: w.files, gated: w.gateHosts(session)}
	run.Scheduler = waves
	if w.rollsBack() {
		if err := w.journal.replayInventory(session.Inventory, run.RunID); err != nil {
			return err
		}
		rollback := newRollbackScheduler(waves, w.assignment.GetRollback())
		run.Scheduler = rollback
		defer func() { ending.Hosts = rollback.reports(ending.GetComplete()) }()
	}

	done := make(chan struct{})
	defer close(done)
	go w.reportWaits(done)
	verdict, err := run.Run(ctx, plan)
	if err != nil {
		session.Say(event.Error, "%s", source.Explain(err, w.secrets.Hide))
	}
	// Callbacks and a cache write their files after the last task.
	if session.FinishCallbacks() || run.Options.FactCache != nil {
		err = errors.Join(err, w.files.keep())
	}
	ending.Complete = verdict.Complete
	ending.Unreached = describeHosts(w.secrets, verdict.Unreached)
	w.fleet.save(verdict.Facts)
	return err
}

// plan tells the server what the plays will be, and reports whether that was all.
func (w *worker) plan(ctx context.Context, session *runner.Session, plan *playbook.Plan) (stop bool, err error) {
	all := *plan
	// A fault in the rollback playbook must not wait until it is needed. Its plays see the groups that the others make.
	if path := w.assignment.GetPolicy().GetRollbackPlaybook(); path != "" {
		rollback, err := session.Compiler.Compile([]string{path})
		if err != nil {
			return false, err
		}
		all.Plays = slices.Concat(plan.Plays, rollback.Plays)
	}
	plays, err := session.Engine().Forecast(ctx, &all)
	if err != nil {
		return false, err
	}
	described := make([]*workerv1.Play, len(plays))
	for i, play := range plays {
		described[i] = describePlay(w.secrets, play)
	}
	request := &workerv1.PlanRequest{Plays: described[:len(plan.Plays)], Rollback: described[len(plan.Plays):]}
	request.Delegates, err = w.delegates(session)
	if err != nil {
		return false, err
	}
	// An earlier play may yet make the hosts that are meant.
	later := slices.ContainsFunc(request.GetPlays(), (*workerv1.Play).GetProvisional)
	request.Ungated, err = w.gateHosts(session).leftOut(!later)
	if err != nil {
		return false, err
	}
	// What the inventory's scripts have said must be safe before any host is named on its strength.
	w.server.sync()
	return must(w.server.client.Plan(context.Background(), request)).GetStop(), nil
}

func (w *worker) delegates(session *runner.Session) (names []string, err error) {
	pattern := w.assignment.GetPolicy().GetDelegates()
	if pattern == "" {
		return nil, nil
	}
	hosts, err := session.Inventory.Hosts(pattern)
	if err == nil && len(hosts) == 0 {
		return nil, fmt.Errorf("--delegates %s matches no host", pattern)
	}
	for _, host := range hosts {
		names = append(names, host.Name)
	}
	return names, err
}

func describePlay(secrets *mask.Set, play engine.Play) *workerv1.Play {
	described := &workerv1.Play{
		Index: uint32(play.Index), Name: valid(secrets.Name(play.Name)), Hosts: describeHosts(secrets, play.Hosts),
		Whole: play.Whole, Gathers: play.Gathers, Serial: play.Serial, Provisional: play.Provisional,
	}
	for _, host := range described.GetHosts() {
		host.Labels = play.Labels[host.GetName()]
	}
	return described
}

func describeHosts(secrets *mask.Set, names []string) []*workerv1.Host {
	hosts := make([]*workerv1.Host, len(names))
	for i, name := range names {
		hosts[i] = &workerv1.Host{Name: name}
		if shown := valid(secrets.Host(name)); shown != name {
			hosts[i].Shown = shown
		}
	}
	return hosts
}

// valid makes text fit for a string field.
func valid(text mask.Text) string { return strings.ToValidUTF8(text.String(), "\ufffd") }
