package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/project"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/proto/value"
)

// batch is one pass of a play, over as many of its hosts as `serial` allows.
type batch struct {
	*run
	play *playbook.Play
	// index is the play's place in the plan.
	index int
	// playHosts names the hosts of all the play's batches.
	playHosts value.List
	members   []*member
	answers   *value.Map
	// shared holds the variables of the roles that the whole play sees.
	shared atomic.Pointer[sharedRoles]
	// standing caches the lists of hosts that have not failed.
	standing atomic.Pointer[standing]

	playSettings
	playEnded atomic.Bool
	// slots and throttles cap the hosts at work under a strategy without lock step.
	slots     chan struct{}
	throttles sync.Map
}

// playSettings are a play's keywords, rendered.
type playSettings struct {
	name              string
	free, pinned      bool
	forceHandlers     bool
	gather            bool
	maxFailPercentage float64
}

// play runs all batches of a play, and reports whether the run goes on.
func (r *run) play(ctx context.Context, index int, play *playbook.Play) bool {
	path := "p" + strconv.Itoa(index)
	lead := r.newBatch(play)
	if err := r.Inventory.AddPlaybookDir(play.Dir); err != nil {
		r.abort(err)
		return false
	}
	o := r.settle(ctx, ID{Path: path}, func() *Outcome {
		o, err := lead.cast(ctx)
		if err != nil && ctx.Err() == nil {
			r.abort(source.At(play.Pos, err))
		}
		return o
	})
	if o == nil {
		return false
	}
	lead.answers = o.Set
	if err := lead.readSettings(ctx); err != nil {
		r.abort(source.At(play.Pos, err))
		return false
	}
	if len(o.Items) == 0 {
		r.emit(event.PlayStart{Name: r.Secrets.Text(lead.name)})
	}
	var all value.List
	for _, names := range o.Items {
		all = append(all, names.(value.List)...)
	}
	for i, names := range o.Items {
		b := r.newBatch(play)
		b.index, b.playHosts, b.answers, b.playSettings = index, all, o.Set, lead.playSettings
		for _, name := range names.(value.List) {
			if h := r.host(value.String(name)); !h.out() {
				b.members = append(b.members, &member{host: h})
			}
		}
		if len(b.members) == 0 {
			r.emit(event.PlayStart{Name: r.Secrets.Text(lead.name)})
			continue
		}
		b.converge(ctx, path+"b"+strconv.Itoa(i))
		if r.over(ctx) || !slices.ContainsFunc(b.members, func(m *member) bool { return !m.out() }) {
			return false
		}
		if b.playEnded.Load() {
			break
		}
	}
	return true
}

func (r *run) newBatch(play *playbook.Play) *batch {
	r.playDir = play.Dir
	b := &batch{run: r, play: play}
	b.shared.Store(&sharedRoles{})
	b.share(play.Roles)
	return b
}

// playTurn renders what a play decides before it has hosts.
func (b *batch) playTurn(ctx context.Context) *turn {
	task := &playbook.Task{Inherited: playbook.Inherited{Search: project.SearchPath{b.play.Dir}}}
	return b.newTurn(&job{task: task, frame: frame{ctx: ctx}}, &member{host: b.nobody()})
}

// cast asks the play's questions, and divides its hosts into batches.
func (b *batch) cast(ctx context.Context) (*Outcome, error) {
	if err := b.prompt(ctx); err != nil {
		return nil, err
	}
	t := b.playTurn(ctx)
	names, err := b.selectHosts(t)
	if err != nil {
		return nil, err
	}
	serial, err := t.resolve(b.play.Serial)
	if err != nil {
		return nil, err
	}
	sizes, isList := serial.(value.List)
	if !isList || len(sizes) == 0 {
		sizes = value.List{serial}
	}
	o := &Outcome{Set: b.answers}
	for total, i := len(names), 0; len(names) > 0; i++ {
		size, err := batchSize(sizes[min(i, len(sizes)-1)], total)
		if err != nil {
			return nil, source.At(b.play.Serial.Pos, err)
		}
		size = min(size, len(names))
		o.Items, names = append(o.Items, value.Texts(names[:size])), names[size:]
	}
	return o, nil
}

func batchSize(entry value.Value, total int) (int, error) {
	if !value.Truthy(entry) {
		return total, nil
	}
	text, percentage := strings.CutSuffix(value.String(entry), "%")
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	switch {
	case err != nil:
		return 0, fmt.Errorf("serial takes numbers and percentages, not %s", value.Repr(entry))
	case percentage:
		return max(1, int(number*float64(total)/100)), nil
	case !(1 <= number && number < float64(total)):
		return total, nil
	}
	return int(number), nil
}

func (b *batch) selectHosts(t *turn) ([]string, error) {
	pattern, err := t.pattern()
	if err != nil {
		return nil, err
	}
	selected, err := b.Inventory.Hosts(pattern)
	if err != nil {
		return nil, source.At(b.play.Hosts.Pos, err)
	}
	allowed, err := b.allowed()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, h := range selected {
		if allowed == nil || allowed[h.Name] {
			names = append(names, h.Name)
		}
	}
	order, err := t.choice(b.play.Order, "order", playbook.Orders())
	if strings.HasSuffix(order, "sorted") {
		slices.Sort(names)
	}
	if strings.HasPrefix(order, "reverse") {
		slices.Reverse(names)
	} else if order == "shuffle" {
		rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	}
	return names, err
}

// allowed matches the limit anew for each play, since a run may add hosts to its groups.
func (b *batch) allowed() (map[string]bool, error) {
	if b.Limit == "" {
		return nil, nil
	}
	hosts, err := b.Inventory.Hosts(b.Limit)
	allowed := make(map[string]bool, len(hosts))
	for _, h := range hosts {
		allowed[h.Name] = true
	}
	return allowed, err
}

func (t *turn) pattern() (string, error) {
	hosts, err := t.resolve(t.play.Hosts)
	var terms []string
	value.EachScalar(hosts, func(term string) { terms = append(terms, term) })
	return strings.Join(terms, ","), err
}

// Hosts lists the hosts that a play would select at the start of a run, and its name.
func (e Engine) Hosts(ctx context.Context, play *playbook.Play) (name string, hosts []string, err error) {
	r := e.newRun()
	b := r.newBatch(play)
	if err := r.Inventory.AddPlaybookDir(play.Dir); err != nil {
		return "", nil, err
	}
	t := b.playTurn(ctx)
	hosts, err = b.selectHosts(t)
	return t.playName(), hosts, err
}

func (t *turn) playName() string {
	if t.play.Name != nil {
		return t.lenient(t.play.Name)
	}
	pattern, err := t.pattern()
	if err != nil {
		return value.String(t.play.Hosts.Value)
	}
	return pattern
}

func (b *batch) readSettings(ctx context.Context) error {
	t := b.playTurn(ctx)
	strategy, strategyErr := t.choice(b.play.Strategy, "strategy", playbook.Strategies())
	force, forceErr := t.flag(b.play.ForceHandlers, b.ForceHandlers)
	gather, gatherErr := t.flag(b.play.GatherFacts, b.Gathering != GatherExplicit)
	b.playSettings = playSettings{
		name: t.playName(), free: strategy == "free" || strategy == "host_pinned", pinned: strategy == "host_pinned",
		forceHandlers: force, gather: gather, maxFailPercentage: -1,
	}
	percentage, err := t.text(b.play.MaxFailPercentage)
	if percentage != "" {
		if b.maxFailPercentage, err = strconv.ParseFloat(strings.TrimSuffix(percentage, "%"), 64); err != nil {
			err = source.Errorf(b.play.MaxFailPercentage.Pos, "max_fail_percentage must be a number, not %q", percentage)
		}
	}
	return errors.Join(strategyErr, forceErr, gatherErr, err)
}

func (b *batch) converge(ctx context.Context, path string) {
	fr := frame{ctx: ctx, path: path, handlers: &handlerSet{}}
	b.addHandlers(b.play.Handlers, fr)
	for _, m := range b.members {
		b.registerPasswords(m, fr)
	}
	if len(b.members) > 1 {
		b.Narrow.Widen()
	}
	b.emit(event.PlayStart{Name: b.Secrets.Text(b.name), Hosts: len(b.members), Free: b.free})
	if b.free {
		b.slots = make(chan struct{}, b.Forks)
		var hosts sync.WaitGroup
		for _, m := range b.members {
			if b.pinned {
				b.slots <- struct{}{}
			}
			hosts.Go(func() {
				b.sections([]*member{m}, fr)
				if b.pinned {
					<-b.slots
				}
			})
		}
		hosts.Wait()
	} else {
		b.sections(b.members, fr)
	}
	for _, m := range b.members {
		m.played = true
		for _, name := range fr.handlers.pendingNames(m) {
			m.owed = append(m.owed, name)
			m.addDebt(Debt{b.index, name})
		}
	}
}

func (b *batch) sections(members []*member, fr frame) {
	if b.gather && b.play.Gather != nil {
		lacking := where(members, func(m *member) bool { return !m.gathered || b.Gathering != GatherSmart })
		b.task(b.play.Gather, lacking, fr)
		for _, m := range where(lacking, (*member).active) {
			m.gathered = true
		}
	}
	for i, section := range b.play.Sections {
		if b.steps(section, members, fr); i > 0 {
			b.recall(members, fr)
		}
		flush := func() { b.flush(members, fr.below("s"+strconv.Itoa(i))) }
		if b.forceHandlers {
			despiteFailure(members, flush)
		} else {
			flush()
		}
	}
}
