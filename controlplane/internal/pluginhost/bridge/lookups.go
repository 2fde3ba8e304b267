package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/engine/lookups"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// OverridesLookup implements [lookups.Python].
func (b *Bridge) OverridesLookup(name string) bool {
	return b.plugins().named["lookup"][strings.TrimPrefix(name, legacy)] != ""
}

// Lookup implements [lookups.Python].
func (b *Bridge) Lookup(name string) (lookups.Func, bool) {
	found, err := b.findPlugin("lookup", name)
	if found.path == "" || err != nil {
		return nil, false
	}
	return func(c *jinja.Context, terms []value.Value, options *value.Map) (value.List, error) {
		list, err := b.lookUp(c, found, terms, options)
		_, placed := errors.AsType[*source.Error](err)
		if err != nil && !placed {
			return nil, fmt.Errorf("the Python lookup %s failed: %w", name, err)
		}
		return list, err
	}, true
}

func (b *Bridge) lookUp(c *jinja.Context, plugin located, terms value.List, options *value.Map) (value.List, error) {
	if plugin.deprecation != "" && c.Host != nil {
		c.Host.Warn(plugin.deprecation)
	}
	secrets := b.options.Secrets
	registerCredentials(secrets, options)
	talk := b.converse(c.Lend())
	details := value.NewMap(4).
		Set("terms", terms).
		Set("options", options.Clone()).
		Set("variables", written{c.Scope}).
		Set("basedir", playbookDir(c))
	wire, err := talk.run(cmp.Or(c.Ctx, context.Background()), "lookup", plugin.name, details)
	if err != nil {
		return nil, err
	}
	found, err := c.Resolve(talk.decode(wire))
	if err != nil {
		return nil, err
	}
	if givesSecrets("lookup", plugin.name) {
		registerFetched(secrets, "", found)
	}
	list, _ := found.(value.List)
	return list, nil
}

func playbookDir(c *jinja.Context) value.Value {
	if c.Scope != nil {
		if dir, known := c.Scope.Lookup("playbook_dir"); known {
			return dir
		}
	}
	return value.Null{}
}

// RefuseLookup says why a lookup cannot run, and is nil if nothing is known of its name.
func (b *Bridge) RefuseLookup(name string, pos source.Pos) *source.Error {
	if _, err := b.findPlugin("lookup", name); err != nil {
		return source.At(pos, err)
	}
	if hint := b.Hint(name); hint != "" {
		return source.Errorf(pos, "there is no lookup %q", name).WithHint(hint)
	}
	return nil
}
