package lookups

import (
	"github.com/musterfleet/muster/proto/value"
)

// configured lays the options of a use over those that ansible.cfg gives the lookup.
func (r request) configured(schema *value.Schema, options *value.Map) *value.Map {
	if r.name != "url" || r.registry.Setting == nil {
		return options
	}
	all := &value.Map{}
	for _, name := range schema.Names() {
		v, known := r.registry.Setting(r.name + "." + name)
		if known && !value.IsNull(v) {
			all.Set(name, v)
		}
	}
	return all.Update(options)
}
