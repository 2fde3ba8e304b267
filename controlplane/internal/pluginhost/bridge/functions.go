package bridge

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/value"
)

// The kinds of function, as collections name their directories.
const (
	filter = "filter"
	test   = "test"
)

type functionName struct{ kind, name string }

func nameOf(isTest bool, name string) functionName {
	if isTest {
		return functionName{test, name}
	}
	return functionName{filter, name}
}

// Overrides implements [jinja.Bridge].
func (b *Bridge) Overrides(isTest bool, name string) bool {
	offered := b.plugins().offered
	return len(offered) > 0 && offered[nameOf(isTest, name)]
}

// Function implements [jinja.Bridge]. Python is asked only about a name that no plugin spells out.
func (b *Bridge) Function(isTest bool, name string) (jinja.Func, bool) {
	f := nameOf(isTest, name)
	local := b.plugins()
	request := value.NewMap(5).
		Set("kind", value.Text(f.kind)).
		Set("name", value.Text(name)).
		Set("paths", value.Texts(local.files[f.kind]))
	if collection, _ := split(name); collection != "" && !local.offered[f] {
		request.Set("paths", value.List{})
	}
	switch files := len(local.files[f.kind]); {
	case local.offered[f]:
	case b.located.get(f, func() bool { return b.inCollection(f, 0) }):
		if !strings.Contains(name, ".") {
			request.Set("name", value.Text(builtin+"."+name))
		}
	case files == 0 || strings.Contains(name, "."):
		return nil, false
	case !b.located.get(functionName{f.kind, fmt.Sprint(files, " ", name)}, func() bool {
		answer, err := b.ask(context.Background(), request)
		return err != nil || answer.Bool("found") // Using it then says which plugin is broken.
	}):
		return nil, false
	}
	return func(c *jinja.Context, operand value.Value, args []value.Value, kwargs *value.Map) (value.Value, error) {
		call := request.Clone().Set("args", toWire(append(value.List{operand}, args...))).Set("kwargs", toWire(kwargs))
		answer, err := b.ask(cmp.Or(c.Ctx, context.Background()), call)
		if err != nil {
			return nil, fmt.Errorf("the Python %s %s failed: %w", f.kind, name, err)
		} else if !answer.Bool("found") {
			return nil, fmt.Errorf("no %s named '%s'", f.kind, name)
		}
		result, _ := answer.Get("result")
		return fromWire(result), nil
	}, true
}

func (b *Bridge) ask(ctx context.Context, request *value.Map) (*value.Map, error) {
	return b.helper.ask(ctx, b.ansible().python, b.collections, request)
}

// inCollection reports whether a collection, or Ansible itself, has the function or the reason why it is gone.
func (b *Bridge) inCollection(f functionName, redirects int) bool {
	collection, short := split(f.name)
	collection = cmp.Or(collection, builtin)
	if b.collectionDir(collection) == "" || redirects == mostRedirects {
		return false
	}
	route, err := b.route(collection, f.kind, short)
	if route.redirect != "" {
		return b.inCollection(functionName{f.kind, route.redirect}, redirects+1)
	}
	short = short[strings.LastIndexByte(short, '.')+1:]
	return err != nil ||
		slices.ContainsFunc(pythonIn([]string{b.pluginDir(collection, f.kind)}), func(path string) bool {
			documented := collection != builtin &&
				(stem(path) == short || isFile(filepath.Join(filepath.Dir(path), short+".yml")))
			return documented || slices.Contains(offeredIn(b.source(path)), short)
		})
}
