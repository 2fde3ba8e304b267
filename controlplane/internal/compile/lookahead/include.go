package lookahead

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// inclusion is one file or role that an include resolves to, with the ways in which it does.
type inclusion struct {
	fragment *playbook.Fragment
	identity string
	params   []*value.Map
	spelled  map[string]bool
}

// include goes through all that an include brings in, for any host and item.
func (w *walker) include(t *playbook.Task, fr frame) {
	if w.budget < 0 || len(fr.open) >= playbook.MaxNesting {
		w.found.Unseen[t] = "the includes around it are too many to follow"
		return
	}
	var inclusions []*inclusion
	w.eachView(t, fr, w.hosts, func(v *view) {
		for _, turn := range v.turns() {
			fragment, identity := w.load(v.with(turn))
			// What includes itself has been seen further out.
			if fragment == nil || t.Preloaded == nil && slices.Contains(fr.open, identity) {
				continue
			}
			i := slices.IndexFunc(inclusions, func(in *inclusion) bool { return in.fragment == fragment })
			if i < 0 {
				i = len(inclusions)
				inclusions = append(inclusions, &inclusion{fragment: fragment, identity: identity})
			}
			inclusions[i].add(w.compiler.Rule.Combine(v.params, t.OwnVars, turn))
		}
	})
	for _, in := range inclusions {
		if !slices.Contains(w.found.fragments[t], in.fragment) {
			w.found.fragments[t] = append(w.found.fragments[t], in.fragment)
		}
		w.enter(in.fragment, frame{params: in.ways(), open: append(slices.Clip(fr.open), in.identity)})
	}
}

func (in *inclusion) add(params *value.Map) {
	spelled := spell(params.Clone(), true)
	if in.spelled == nil {
		in.spelled = map[string]bool{}
	}
	if !in.spelled[spelled] {
		in.spelled[spelled] = true
		in.params = append(in.params, params)
	}
}

// ways gives up telling the parameters apart once there are too many.
func (in *inclusion) ways() []*value.Map {
	if len(in.params) <= mostTurns {
		return in.params
	}
	unknown := &value.Map{}
	for _, name := range in.params[0].Names() {
		unknown.Set(name, onlyInRun{})
	}
	return []*value.Map{unknown}
}

// load returns nil, and notes why, if what the include brings in cannot be seen.
func (w *walker) load(v *view) (fragment *playbook.Fragment, identity string) {
	t := v.task
	args, err := v.arguments()
	if err != nil {
		w.leaveUnseen(v, source.At(t.Pos, err).Message)
		return nil, ""
	}
	w.doubt = ""
	fragment, err = w.compiler.Load(t, args, nil)
	switch {
	case err == nil:
		return fragment, fragment.Name + "/" + args.Text("tasks_from")
	case w.doubt != "":
		w.leaveUnseen(v, w.doubt)
	case errors.Is(err, fs.ErrNotExist): // An earlier task may write it, or it is for other systems.
		if w.leaveUnseen(v, "what it names does not exist yet") {
			w.found.Warnings = append(w.found.Warnings, source.Split(err)...)
		}
	case w.found.Unseen[t] == "": // The compiler remembers a failure, and not that it came of a doubt.
		for _, fault := range source.Split(err) {
			w.warn(t, fault)
		}
	}
	return nil, ""
}

// leaveUnseen reports whether the include counts, which it does not where it is sure to be skipped.
func (w *walker) leaveUnseen(v *view, reason string) bool {
	if v.skips() {
		return false
	}
	if w.found.Unseen[v.task] == "" {
		w.found.Unseen[v.task] = reason
	}
	return true
}

// arguments renders those of an include.
func (v *view) arguments() (*value.Map, error) {
	t := v.task
	layers := []value.Value{t.Defaults.Clone(), t.Args.Clone()}
	if t.MoreArgs != nil {
		layers = slices.Insert(layers, 1, t.MoreArgs.Value)
	}
	args := &value.Map{}
	for _, layer := range layers {
		rendered, err := v.resolve(layer)
		if err != nil {
			return nil, err
		}
		more, isMap := rendered.(*value.Map)
		if !isMap {
			return nil, fmt.Errorf("its arguments are %s, not a map", rendered.Kind())
		}
		args.Update(more)
	}
	return args, nil
}
