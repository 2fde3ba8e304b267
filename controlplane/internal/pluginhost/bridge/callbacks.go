package bridge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

const (
	// mostQueued is how many events a callback may fall behind.
	mostQueued = 200_000
	// batchSize keeps a batch small, so that taking the next one is a sign of life.
	batchSize = 50
	// startTime is the longest that a run waits for its callbacks to load.
	startTime = 2 * time.Second
	// catchUpTime is how long a callback may take once the run has ended.
	// The one for standard output has that long for each batch, since the output is the run's result.
	catchUpTime = 10 * time.Second
)

var (
	requiresEnabling = regexp.MustCompile(`(?m)^\s+(?:REQUIRES|CALLBACK_NEEDS)_(?:ENABLED|WHITELIST)\s*=\s*True`)
	// steering matches colours and moves of the cursor. A callback's cannot be told from a node's.
	steering     = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|\r`)
	ownVariables = regexp.MustCompile(`\bself\.(?:vars|_?extra_vars)\b`)
	// changesRun matches the ways in which a callback sets variables.
	changesRun = regexp.MustCompile(`\.(?:vars|_?extra_vars)(?:\[[^\n]*\]\s*=[^=]|\.update\()|` +
		`\.set_(?:variable|host_variable|host_facts|nonpersistent_facts)\(`)
	writesStdout = regexp.MustCompile(`(?m)^\s+CALLBACK_TYPE\s*=\s*['"]stdout['"]`)
)

// Callbacks feeds masked events to callback plugins. Each has a process and a queue of its own, and holds nobody up.
type Callbacks struct {
	feeds  []*feed
	events callbackEvents
}

// feed is one callback.
type feed struct {
	bridge *Bridge
	name   string
	stdout bool
	stop   context.CancelFunc
	// wake is signalled when there are events, alive when the callback has taken some, and done closes at its end.
	wake, alive, done chan struct{}
	err               error

	mu     sync.Mutex
	queue  value.List
	closed bool
	// handling counts the events of the batch that it has taken.
	handling int
}

// StartCallbacks starts those that are enabled, those of the project that need no enabling, and the one named for
// standard output, if any. It returns nil if there are none.
func (b *Bridge) StartCallbacks(ctx context.Context, stdout string, playbooks []string) (*Callbacks, error) {
	all := &Callbacks{events: callbackEvents{check: b.options.CommandLine.Bool("check")}}
	if stdout != "" {
		plugin, err := b.needPlugin("callback", stdout)
		if err != nil {
			return nil, fmt.Errorf("stdout_callback: %w; ANSIBLE_STDOUT_CALLBACK=default chooses muster's own", err)
		}
		f := all.start(ctx, b, plugin.name, true, true)
		select {
		case <-f.alive:
		case <-f.done:
			return nil, fmt.Errorf("the callback %s cannot write the output: %w", stdout, f.err)
		}
	}
	for _, name := range b.options.Settings.Plugins.PythonCallbacks() {
		plugin, err := b.needPlugin("callback", name)
		if err != nil {
			b.say(event.Warning, "callbacks_enabled: "+err.Error())
		} else {
			all.start(ctx, b, plugin.name, false, true)
		}
	}
	for _, name := range b.unaskedCallbacks() {
		all.start(ctx, b, name, false, false)
	}
	if all.feeds == nil {
		return nil, nil
	}
	all.awaitStart(ctx)
	for _, path := range playbooks[:min(1, len(playbooks))] {
		all.push(value.NewMap(2).Set("kind", value.Text("playbook")).Set("path", value.Text(path)))
	}
	return all, nil
}

// unaskedCallbacks lists those of the project that need no enabling.
func (b *Bridge) unaskedCallbacks() (names []string) {
	local := b.plugins().named["callback"]
	for _, name := range slices.Sorted(maps.Keys(local)) {
		text := b.source(local[name])
		if !requiresEnabling.MatchString(text) && !writesStdout.MatchString(text) {
			names = append(names, name)
		}
	}
	return names
}

// checkCallbacks refuses one of the project's that would set variables, since a callback here only listens.
func (b *Bridge) checkCallbacks() error {
	choices := b.options.Settings.Plugins
	for _, name := range slices.Concat(b.unaskedCallbacks(), choices.PythonCallbacks(), []string{choices.Stdout}) {
		path := b.plugins().named["callback"][name]
		text := b.source(path)
		if line := lineThatSetsVariables(text); line > 0 {
			pos := source.Pos{File: &source.File{Path: path, Text: text}, Line: line}
			return source.Errorf(pos, "the callback %s sets variables, and under muster a callback only listens", name).
				WithHint("set them in a vars plugin or with -e, and then leave this callback out")
		}
	}
	return nil
}

// lineThatSetsVariables returns 0 if there is none. What a callback keeps under self is its own.
func lineThatSetsVariables(text string) int {
	code := ownVariables.ReplaceAllString(comment.ReplaceAllString(text, ""), "")
	at := changesRun.FindStringIndex(code)
	if at == nil {
		return 0
	}
	return 1 + strings.Count(code[:at[0]], "\n")
}

// awaitStart lets the callbacks that time the run hear of its first tasks as they happen.
func (c *Callbacks) awaitStart(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	for _, f := range c.feeds {
		if f.stdout {
			continue
		}
		select {
		case <-f.alive:
		case <-f.done:
		case <-ctx.Done():
		}
	}
}

// start returns nil for a callback that runs already.
func (c *Callbacks) start(ctx context.Context, b *Bridge, name string, stdout, enabled bool) *feed {
	if slices.ContainsFunc(c.feeds, func(f *feed) bool { return f.name == name }) {
		return nil
	}
	f := &feed{
		bridge: b, name: name, stdout: stdout,
		wake: make(chan struct{}, 1), alive: make(chan struct{}, 1), done: make(chan struct{}),
	}
	c.feeds = append(c.feeds, f)
	// An interrupted run still has a recap to tell.
	ctx, f.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(f.done)
		defer f.stop()
		talk := b.converse(nil)
		talk.more = f.answer
		details := value.NewMap(2).Set("stdout", value.Bool(stdout)).Set("enabled", value.Bool(enabled))
		f.err = b.needAnsible("callback", name)
		if f.err == nil {
			_, f.err = talk.run(ctx, "callback", name, details)
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.closed = true
	}()
	return f
}

// Emit implements [event.Sink].
func (c *Callbacks) Emit(e event.Event) {
	if described := c.events.describe(e); described != nil {
		c.push(described)
	}
}

func (c *Callbacks) push(described *value.Map) {
	for _, f := range c.feeds {
		f.mu.Lock()
		if len(f.queue) == mostQueued {
			f.stop()
		} else if !f.closed {
			f.queue = append(f.queue, described)
		}
		f.mu.Unlock()
		signal(f.wake)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// answer takes what the callback has printed, and waits for its next events. There are none at the end.
func (f *feed) answer(ctx context.Context, verb string, details *value.Map) (value.Value, error) {
	if verb != "events" {
		return nil, errors.New("a callback cannot ask for " + verb)
	}
	if printed := details.Text("printed"); printed != "" {
		options := f.bridge.options
		options.Emit(event.Printed{Text: options.Secrets.Text(steering.ReplaceAllString(printed, ""))})
	}
	signal(f.alive)
	for {
		f.mu.Lock()
		batch := f.queue[:min(len(f.queue), batchSize)]
		f.queue = f.queue[len(batch):]
		f.handling = len(batch)
		closed := f.closed
		f.mu.Unlock()
		if len(batch) > 0 || closed {
			return batch, nil
		}
		select {
		case <-f.wake:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Close lets the callbacks catch up, and warns of each that has failed or is cut short.
func (c *Callbacks) Close() {
	var closing sync.WaitGroup
	for _, f := range c.feeds {
		closing.Go(f.close)
	}
	closing.Wait()
}

func (f *feed) close() {
	f.mu.Lock()
	f.closed = true
	f.mu.Unlock()
	signal(f.wake)
	patience := time.AfterFunc(catchUpTime, f.stop)
	defer patience.Stop()
	for waiting := true; waiting; {
		select {
		case <-f.alive:
			if f.stdout {
				patience.Reset(catchUpTime)
			}
		case <-f.done:
			waiting = false
		}
	}
	switch missed := len(f.queue) + f.handling; {
	case errors.Is(f.err, context.Canceled):
		f.bridge.say(event.Warning,
			fmt.Sprintf("the callback %s was too slow, and was stopped with up to %d events unseen", f.name, missed))
	case f.err != nil:
		f.bridge.say(event.Warning, fmt.Sprintf("the callback %s failed: %s", f.name, f.err))
	}
}
