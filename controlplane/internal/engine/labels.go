package engine

import (
	"context"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/value"
)

// LabelsVariable holds the labels of an enrolled node.
const LabelsVariable = "muster_labels"

// labels returns the hosts' values of [Options.Labels].
func (p *playRun) labels(ctx context.Context, hosts []string) map[string]map[string]string {
	wanted := p.run.engine.Options.Labels
	if len(wanted) == 0 {
		return nil
	}
	ps := p.newPass(&batch{})
	j := p.ownTaskRun(frame{ctx: ctx})
	all := make(map[string]map[string]string, len(hosts))
	for _, host := range hosts {
		variables := ps.renderer(j, &playHost{host: p.run.hosts.get(host)}, nil).Context()
		all[host] = map[string]string{}
		for _, name := range wanted {
			if text := labelOf(variables, name); text != "" {
				all[host][name] = text
			}
		}
	}
	return all
}

// labelOf prefers a node's label to a variable. One that cannot be rendered, or is no scalar, counts as missing.
func labelOf(variables *jinja.Context, name string) string {
	own, _ := variables.Variable(LabelsVariable)
	if labels, isMap := own.(*value.Map); isMap && labels.Has(name) {
		return labels.Text(name)
	}
	v, err := variables.Variable(name)
	if err != nil || v.Kind() == value.KindNull || v.Kind() > value.KindText {
		return ""
	}
	return value.String(v)
}
