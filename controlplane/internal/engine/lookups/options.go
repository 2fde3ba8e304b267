package lookups

import (
	"fmt"
	"slices"

	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// unsupported lists the options that Ansible's lookups have and these lack. To pass over one would change a result.
var unsupported = map[string][]string{"url": {"use_gssapi"}}

// serve runs the lookup. Like Ansible, it passes over an option that no such lookup has, but it says so.
func (b Builtin) serve(r request, options *value.Map) (value.List, error) {
	known := value.NewMap(options.Len())
	for name, v := range options.All() {
		_, isKnown := b.Options.Field(name)
		switch {
		case isKnown:
			known.Set(name, v)
		case !slices.Contains(unsupported[r.name], name):
			fault := value.ArgError{
				Message: fmt.Sprintf("the lookup %s has no option %q, and passes over it", r.name, name),
				Hint:    suggest.Hint(name, b.Options.Names()),
			}
			r.Warn(fault.Error())
		case value.Truthy(v):
			return nil, fmt.Errorf("its option %s is not supported", name)
		}
	}
	return b.run(r, known)
}

// unquote takes the quotes off the options that a term has added to those in named.
func unquote(options, named *value.Map) {
	for _, name := range options.Names() {
		text := options.Text(name)
		last := len(text) - 1
		quoted := last > 0 && text[0] == text[last] && (text[0] == '"' || text[0] == '\'')
		if quoted && text != named.Text(name) {
			options.Set(name, value.Text(text[1:last]))
		}
	}
}
