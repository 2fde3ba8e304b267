package facts

import (
	"fmt"

	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/value"
)

// This file asks the fact gatherers of Puppet and Chef, where they are installed.

func (p *probe) facter() { p.foreign("facter", "--json") }
func (p *probe) ohai()   { p.foreign("ohai") }

func (p *probe) foreign(argv ...string) {
	program := argv[0]
	if !runcmd.Has(p.node, program) {
		return
	}
	output, err := runcmd.Output(p.ctx, p.node, argv...)
	parsed, _ := value.ParseJSON([]byte(output))
	found, isMap := parsed.(*value.Map)
	if err != nil || !isMap {
		p.warnings = append(p.warnings, fmt.Sprintf("%s failed, or printed no map of facts", program))
		return
	}
	for name, fact := range found.All() {
		p.facts.Set(program+"_"+name, fact)
	}
}
