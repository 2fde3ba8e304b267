package task

import (
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
)

// shallowLookups are the loops that never look at what a map holds under a key. The empty name is `loop` itself.
var shallowLookups = []string{"", "items", "list", "dict", "flattened", "indexed_items", "nested", "together"}

// itemsResolver lets an item be a host's variables although some are unknowable, since the task may not read those.
func (r *Renderer) itemsResolver() resolver {
	task := r.site.Task
	if !slices.Contains(shallowLookups, ansiblename.Short(task.Loop.Lookup)) ||
		task.IsInclude() && mayDecideForBatch(task) {
		return (*jinja.Context).Resolve
	}
	return (*jinja.Context).ResolvePartly
}

// mayDecideForBatch reports whether an include may hold a task that later waves must recognise.
// They do so by the include's item, which then has to be the same in every wave.
func mayDecideForBatch(include *playbook.Task) (decides bool) {
	playbook.Walk([]playbook.Step{include}, func(t *playbook.Task) {
		once := t.RunOnce != nil || t.Entry != nil && t.Entry.Once
		unknown := t.IsInclude() && t.Preloaded == nil
		decides = decides || once || unknown || t.AnyErrorsFatal != nil || t.Kind == playbook.Meta
	})
	return decides
}

// checkOpened refuses a loop over the entries of a map when it is not known which there are.
func checkOpened(loop *playbook.Loop, terms value.List) error {
	if ansiblename.Short(loop.Lookup) != "dict" {
		return nil
	}
	for _, term := range terms {
		entries, _ := term.(*value.Map)
		for _, v := range entries.All() {
			if unknowable, is := v.(jinja.Unknowable); is {
				return unknowable.Err()
			}
		}
	}
	return nil
}
