package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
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
func (b *Bridge) Function(isTest bool, name string) (jinja.BridgedFunc, bool) {
	f := nameOf(isTest, name)
	local := b.plugins()
	paths := local.files[f.kind]
	asked := name
	switch {
	case local.offered[f]:
	case b.located.get(f, func() bool { return b.inCollection(f, 0) }):
		if strings.Contains(name, ".") {
			paths = nil
		} else {
			asked = builtin + "." + name
		}
	case strings.Contains(name, "."):
		paths = nil
		collection, _ := split(name)
		if dir := b.pluginDir(collection, f.kind); collection == "" || !isDir(dir) || !b.isComputed(f, nil) {
			return nil, false
		}
	case len(paths) == 0 || !b.isComputed(f, paths):
		return nil, false
	}
	return func(loan *jinja.Loan, args value.List, kwargs *value.Map) (value.Value, error) {
		talk := b.converse(loan)
		within := loan.Context()
		details := functionDetails(f, paths).Set("args", args).Set("kwargs", kwargs.Clone()).
			Set("context", loan.Variables())
		wire, err := talk.run(cmp.Or(within.Ctx, context.Background()), f.kind, asked, details)
		if _, placed := errors.AsType[*source.Error](err); placed {
			return nil, err
		}
		if err != nil {
			return nil, fmt.Errorf("the Python %s %s failed: %w", f.kind, name, err)
		}
		results, found := wire.(value.List)
		if !found {
			return nil, fmt.Errorf("no %s named '%s'", f.kind, name)
		}
		result := talk.decode(at(results, 0))
		if givesSecrets(f.kind, name) {
			registerFetched(b.options.Secrets, "", result)
		}
		return result, nil
	}, true
}

func functionDetails(f functionName, paths []string) *value.Map {
	return value.NewMap(5).Set("kind", value.Text(f.kind)).Set("paths", value.Texts(paths))
}

// isComputed reports whether one of the plugins offers a name that it does not spell out.
func (b *Bridge) isComputed(f functionName, paths []string) bool {
	return b.located.get(functionName{f.kind, fmt.Sprint(len(paths), " ", f.name)}, func() bool {
		// A filter that is running may be the one that asks.
		ctx := context.WithValue(context.Background(), insideJob{}, true)
		wire, err := b.converse(nil).run(ctx, f.kind, f.name, functionDetails(f, paths))
		return err != nil || !value.IsNull(wire) // Using it then says which plugin is broken.
	})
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
