// Package facts holds the setup module, which describes a node. It reads /proc,
// /sys and /etc, starts almost no process, and sends nothing over the network.
package facts

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/executor/internal/discovery"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

const factPrefix = "ansible_"

type setupArgs struct {
	GatherSubset  []string `arg:"gather_subset" default:"all" doc:"The groups of facts to add to min, such as all, hardware, network or virtual. A leading ! leaves a group out."`
	GatherTimeout int      `arg:"gather_timeout" default:"10" doc:"The seconds that each group may take. One that takes longer is left out, with a warning."`
	Filter        []string `arg:"filter" doc:"Shell patterns. Only the facts whose names match one are returned."`
	FactPath      string   `arg:"fact_path,path" default:"/etc/ansible/facts.d" doc:"Where the *.fact files of ansible_local are. Each holds JSON or INI, or is a program that prints it."`
}

// Setup returns the setup module.
func Setup() module.Module {
	return module.New("setup", planSetup).Documented(module.Doc{
		Summary: "Gather facts about a node: its system, hardware, network and user.",
		Examples: `- name: Learn only the distribution
  setup: {gather_subset: ["!all", "!min", distribution]}
`,
		Returns: []module.Return{
			{Name: "ansible_facts", Type: value.TypeMap, Doc: "The facts, which also become variables of the host."},
		},
		ReadOnly: true,
	})
}

func planSetup(ctx context.Context, node *module.Node, args setupArgs) (module.Plan, error) {
	chosen, err := choose(args.GatherSubset)
	if err != nil {
		return module.Plan{}, err
	}
	facts := value.NewMap(128)
	for _, c := range chosen {
		found, err := c.run(ctx, node, args)
		if err != nil {
			return module.Plan{}, err
		}
		for name, fact := range found.All() {
			name = strings.ReplaceAll(name, "-", "_")
			if !c.byName {
				name = factPrefix + name
			}
			if args.wants(name) {
				facts.Set(name, fact)
			}
		}
	}
	if len(args.Filter) == 0 {
		facts.Set("gather_subset", value.Texts(args.GatherSubset)).Set("module_setup", value.Bool(true))
	}
	search, wanted, err := discovery.OfContent(node.Content())
	if wanted {
		facts.Update(search.Facts(search.Find()))
	}
	return module.Plan{}.WithFacts(facts), err
}

func (a setupArgs) wants(name string) bool {
	return len(a.Filter) == 0 || slices.ContainsFunc(a.Filter, func(pattern string) bool {
		pattern = strings.ReplaceAll(pattern, "[!", "[^")
		whole, _ := path.Match(pattern, name) // A malformed pattern matches nothing.
		short, _ := path.Match(factPrefix+pattern, name)
		return whole || short || pattern == ""
	})
}

// run gives up on a collector that hangs, as statfs does on a dead NFS server.
func (c collector) run(ctx context.Context, node *module.Node, args setupArgs) (*value.Map, error) {
	limit := time.Duration(max(args.GatherTimeout, 1)) * time.Second
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	p := &probe{ctx: limited, node: node, factPath: args.FactPath, facts: &value.Map{}}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { // The recovery around a module does not reach this goroutine.
			if fault := recover(); fault != nil {
				p.warnings = append(p.warnings, fmt.Sprintf("the %s facts are incomplete: %v", c.names[0], fault))
			}
		}()
		c.collect(p)
	}()
	select {
	case <-done:
	case <-limited.Done():
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if limited.Err() != nil {
		node.Warn("the %s facts were left out, as they took more than %s; raise gather_timeout", c.names[0], limit)
		return nil, nil
	}
	for _, warning := range p.warnings {
		node.Warn("%s", warning)
	}
	return p.facts, nil
}
