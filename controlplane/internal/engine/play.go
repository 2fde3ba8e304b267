package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// playRun is one play of a run, over all its batches and waves.
type playRun struct {
	run  *run
	play *playbook.Play
	// index is the play's place in the plan.
	index    int
	answers  *value.Map
	settings playSettings
	// literalVars holds what each of its vars files with a literal name said last.
	literalVars []atomic.Pointer[value.Map]
	// names holds the hosts of all its batches. It is nil until they have been selected.
	names   value.List
	batches []*batch
	// lockstep is nil while all hosts of each batch go through the play together.
	lockstep *lockstep
	// gathered holds the hosts whose facts were gathered before the first wave.
	gathered map[*host]bool
	// announced counts the times that its name has been shown.
	announced int
	// endedIn is the batch in which the playbook ended the play, if it has.
	endedIn *batch
	// ranOnce holds those of the current wave.
	ranOnce RanOnce
}

// playSettings are a play's keywords, rendered.
type playSettings struct {
	name          string
	free, pinned  bool
	forceHandlers bool
	gather        bool
	// maxFailPercentage is negative if it is not set.
	maxFailPercentage float64
}

func (r *run) newPlayRun(index int, play *playbook.Play) *playRun {
	r.hosts.playDir = play.Dir
	p := &playRun{run: r, play: play, index: index, literalVars: make([]atomic.Pointer[value.Map], len(play.VarsFiles))}
	p.rereadVarsFiles()
	return p
}

func (p *playRun) path() string { return "p" + strconv.Itoa(p.index) }

// renderer renders what a play decides before it has hosts.
func (p *playRun) renderer(ctx context.Context) *task.Renderer {
	return p.newPass(&batch{}).renderer(p.ownTaskRun(frame{ctx: ctx}), &playHost{host: placeholderHost()}, nil)
}

// ownTaskRun stands in for a task where the play itself renders something.
func (p *playRun) ownTaskRun(fr frame) *taskRun {
	inherited := playbook.Inherited{Search: project.SearchPath{p.play.Dir}}
	return &taskRun{task: &playbook.Task{Inherited: inherited}, frame: fr}
}

// open decides the play's answers, hosts and settings, and reports whether the run goes on.
func (p *playRun) open(ctx context.Context) bool {
	id := task.ID{Run: p.run.engine.RunID, Path: p.path()}
	o := p.run.outcomes.once(ctx, id, func() *task.Outcome {
		o, err := p.decide(ctx)
		if err != nil && ctx.Err() == nil {
			p.run.abort(source.At(p.play.Pos, err))
		}
		return o
	})
	if o == nil {
		return false
	}
	p.answers = o.Set
	p.settings = settingsFrom(o.Params)
	p.names = value.List{}
	for i, names := range o.Items {
		b := &batch{index: i}
		for _, name := range names.(value.List) {
			p.names = append(p.names, name)
			if h := p.run.hosts.get(value.String(name)); !h.out() {
				b.hosts = append(b.hosts, h)
			}
		}
		p.batches = append(p.batches, b)
	}
	return true
}

func (p *playRun) decide(ctx context.Context) (*task.Outcome, error) {
	if err := p.askPrompts(ctx); err != nil {
		return nil, err
	}
	render := p.renderer(ctx)
	names, err := p.selectHosts(render)
	if err != nil {
		return nil, err
	}
	batches, err := p.divideBySerial(render, names)
	if err != nil {
		return nil, err
	}
	settings, err := p.renderSettings(render)
	if err != nil {
		return nil, err
	}
	return &task.Outcome{Set: p.answers, Items: batches, Params: settings}, nil
}

func (p *playRun) divideBySerial(render *task.Renderer, names []string) (batches value.List, err error) {
	serial, err := render.Resolve(p.play.Serial)
	if err != nil {
		return nil, err
	}
	sizes, isList := serial.(value.List)
	if !isList || len(sizes) == 0 {
		sizes = value.List{serial}
	}
	total := len(names)
	for len(names) > 0 {
		size, err := batchSize(sizes[min(len(batches), len(sizes)-1)], total)
		if err != nil {
			return nil, source.At(p.play.Serial.Pos, err)
		}
		size = min(size, len(names))
		batches = append(batches, value.Texts(names[:size]))
		names = names[size:]
	}
	return batches, nil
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

func (p *playRun) selectHosts(render *task.Renderer) ([]string, error) {
	pattern, err := p.pattern(render)
	if err != nil {
		return nil, err
	}
	selected, err := p.run.engine.Inventory.Hosts(pattern)
	if err != nil {
		return nil, source.At(p.play.Hosts.Pos, err)
	}
	allowed, err := p.allowed()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, h := range selected {
		if allowed == nil || allowed[h.Name] {
			names = append(names, h.Name)
		}
	}
	order, err := render.Choice(p.play.Order, "order", playbook.Orders())
	if strings.HasSuffix(order, "sorted") {
		slices.Sort(names)
	}
	if strings.HasPrefix(order, "reverse") {
		slices.Reverse(names)
	}
	if order == "shuffle" {
		rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	}
	return names, err
}

// allowed matches the limit anew for each play, since a run may add hosts to its groups.
func (p *playRun) allowed() (map[string]bool, error) {
	limit := p.run.engine.Options.Limit
	if limit == "" {
		return nil, nil
	}
	hosts, err := p.run.engine.Inventory.Hosts(limit)
	allowed := make(map[string]bool, len(hosts))
	for _, h := range hosts {
		allowed[h.Name] = true
	}
	return allowed, err
}

func (p *playRun) pattern(render *task.Renderer) (string, error) {
	hosts, err := render.Resolve(p.play.Hosts)
	var terms []string
	value.EachScalar(hosts, func(term string) { terms = append(terms, term) })
	return strings.Join(terms, ","), err
}

func (p *playRun) renderName(render *task.Renderer) string {
	if p.play.Name != nil {
		return render.Name(p.play.Name)
	}
	pattern, err := p.pattern(render)
	if err != nil {
		return value.String(p.play.Hosts.Value)
	}
	return pattern
}

// renderSettings returns them as plain data, for the journal. [settingsFrom] reads that.
func (p *playRun) renderSettings(render *task.Renderer) (*value.Map, error) {
	options := &p.run.engine.Options
	strategy, strategyErr := render.Choice(p.play.Strategy, "strategy", playbook.Strategies())
	force, forceErr := render.Flag(p.play.ForceHandlers, options.ForceHandlers)
	gather, gatherErr := render.Flag(p.play.GatherFacts, options.Gathering != GatherExplicit)
	percentage, percentageErr := p.renderMaxFailPercentage(render)
	settings := value.NewMap(5)
	settings.Set("name", value.Text(p.renderName(render)))
	settings.Set("strategy", value.Text(strategy))
	settings.Set("force_handlers", value.Bool(force))
	settings.Set("gather_facts", value.Bool(gather && p.play.Gather != nil))
	settings.Set("max_fail_percentage", value.Float(percentage))
	return settings, errors.Join(strategyErr, forceErr, gatherErr, percentageErr)
}

func (p *playRun) renderMaxFailPercentage(render *task.Renderer) (float64, error) {
	text, err := render.Text(p.play.MaxFailPercentage)
	if text == "" {
		return -1, err
	}
	percentage, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if err != nil {
		return -1, source.Errorf(p.play.MaxFailPercentage.Pos, "max_fail_percentage must be a number, not %q", text)
	}
	return percentage, nil
}

func settingsFrom(settings *value.Map) playSettings {
	strategy := settings.Text("strategy")
	stored, _ := settings.Get("max_fail_percentage")
	percentage, _ := stored.(value.Float)
	return playSettings{
		name:              settings.Text("name"),
		free:              strategy == "free" || strategy == "host_pinned",
		pinned:            strategy == "host_pinned",
		forceHandlers:     settings.Bool("force_handlers"),
		gather:            settings.Bool("gather_facts"),
		maxFailPercentage: float64(percentage),
	}
}
