package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// GatheredFact marks facts that other modules than setup have gathered. Setup leaves a mark of its own.
const GatheredFact = "_ansible_facts_gathered"

type gatherFactsArgs struct {
	Parallel bool       `arg:"parallel" default:"false" doc:"Run the modules of ansible_facts_modules at the same time, each for at most gather_timeout."`
	Rest     *value.Map `arg:",rest" of:"setup"`
}

func gatherFactsEntry() catalog.Entry {
	doc := module.Doc{
		Summary:  "Gather facts, as a play does at its start: with setup, or the modules in ansible_facts_modules.",
		Examples: "- gather_facts:\n",
		ReadOnly: true,
	}
	traits := catalog.Traits{CarriesGuards: true, OneCall: true, StandsIn: true, GathersFacts: true}
	return entry("gather_facts", doc, traits, gatherFacts)
}

func gatherFacts(
	ctx context.Context, engine Engine, _ action.Invocation, args gatherFactsArgs,
) (action.Result, error) {
	names, err := factsModules(ctx, engine)
	if err != nil {
		return action.Result{}, err
	}
	if len(names) == 1 && ansiblename.Short(names[0]) == "setup" {
		return args.run(ctx, engine, names[0])
	}
	engine.ManyCalls()
	results := make([]action.Result, len(names))
	errs := make([]error, len(names))
	var running sync.WaitGroup
	for i, name := range names {
		running.Go(func() { results[i], errs[i] = args.run(ctx, engine, name) })
		if !args.Parallel {
			running.Wait()
		}
	}
	running.Wait()
	if err := cmp.Or(errs...); err != nil {
		return action.Result{}, err
	}
	facts := &value.Map{}
	for i, result := range results {
		if result.Failed {
			result.Message = fmt.Sprintf("the facts module %s failed: %s", names[i], result.Message)
			return result, nil
		}
		facts = mergeFacts(facts, result.Values.Map("ansible_facts"))
	}
	engine.ReplaceFacts(facts.Set(GatheredFact, value.Bool(true)))
	return action.Result{}, nil
}

// networkSystems are those for which Ansible gathers facts with the module of their name.
var networkSystems = strings.Fields("asa eos exos frr ios iosxr ironware junos nxos slxos voss vyos")

// factsModules lists the modules that gather the host's facts.
func factsModules(ctx context.Context, engine Engine) ([]string, error) {
	chosen, defined, err := engine.Var(ctx, "ansible_facts_modules")
	if err != nil {
		return nil, err
	}
	names := engine.Behaviour().FactsModules
	if list, ok := value.Convert(chosen, value.TypeList); defined && ok {
		names = nil
		value.EachScalar(list, func(name string) { names = append(names, strings.TrimSpace(name)) })
	}
	if len(names) > 0 && !slices.Contains(names, "smart") {
		return names, nil
	}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "smart" })
	system, _, err := engine.Var(ctx, "ansible_network_os")
	full, _ := value.AsText(system)
	if short := full[strings.LastIndexByte(string(full), '.')+1:]; slices.Contains(networkSystems, string(short)) {
		return append(names, string(full)+"_facts"), err
	}
	return append(names, "ansible.legacy.setup"), err
}

var errGatherTimeout = errors.New("gather_timeout has passed")

func (args gatherFactsArgs) run(ctx context.Context, engine Engine, name string) (action.Result, error) {
	if ansiblename.Short(name) == "setup" {
		return engine.RunInstead(ctx, name, args.Rest)
	}
	own := args.Rest.Clone()
	for _, ofSetup := range []string{"gather_subset", "gather_timeout", "filter"} {
		own.Delete(ofSetup)
	}
	limit, _ := value.Convert(value.Text(args.Rest.Text("gather_timeout")), value.TypeInt)
	if seconds, _ := limit.(value.Int); args.Parallel && seconds > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(seconds)*time.Second, errGatherTimeout)
		defer cancel()
	}
	result, err := engine.RunInstead(ctx, name, own)
	// The node may see the deadline first.
	deadline, limited := ctx.Deadline()
	if (err != nil || result.Failed) && args.Parallel && limited && time.Until(deadline) < 10*time.Millisecond {
		return action.Result{Failed: true, Message: "Timeout exceeded for " + name}, nil
	}
	return result, err
}

// mergeFacts merges maps at any depth, and adds the items of a later list to those of an earlier one.
func mergeFacts(earlier, later *value.Map) *value.Map {
	merged := vars.Replace.Combine(earlier, later).Clone()
	for name, v := range later.All() {
		old, _ := earlier.Get(name)
		switch old := old.(type) {
		case *value.Map:
			if inner, isMap := v.(*value.Map); isMap {
				merged.Set(name, mergeFacts(old, inner))
			}
		case value.List:
			if items, isList := v.(value.List); isList {
				kept := slices.DeleteFunc(slices.Clone(old), func(item value.Value) bool {
					return slices.ContainsFunc(items, func(other value.Value) bool { return value.Equal(item, other) })
				})
				merged.Set(name, append(kept, items...))
			}
		}
	}
	return merged
}
