package pluginhost

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/execstream"
)

// plugin is one that is ready to be started.
type plugin struct {
	description action.Description
	manifest    *bundle.Manifest
	program     program
	// installation is nil for the bundled plugin.
	installation *bundle.Installation
	processes    *processes
	// entries are its actions and modules, by their short names.
	entries map[string]*catalog.Entry
	// binaries holds a func() (link.Binary, error) for each platform of a node.
	binaries sync.Map
}

func (h *Host) newPlugin(description action.Description, manifest *bundle.Manifest, program program) *plugin {
	p := &plugin{
		description: description,
		manifest:    manifest,
		program:     program,
		processes:   h.processes,
		entries:     map[string]*catalog.Entry{},
	}
	for _, offer := range description.Offers {
		if offer.Kind != action.KindAction && offer.Kind != action.KindModule {
			continue
		}
		entry := p.entries[offer.Name]
		if entry == nil {
			entry = &catalog.Entry{
				Name:   description.Name + "." + offer.Name,
				Plugin: description.Name,
				Doc:    offer.Doc,
				Schema: offer.Schema,
			}
			p.entries[offer.Name] = entry
		}
		if offer.Kind == action.KindModule {
			entry.Module, entry.ModuleSchema, entry.Program = offer.Name, offer.Schema, p.binaryFor
		} else {
			entry.Doc = offer.Doc
			entry.Schema = offer.Schema
			entry.Action = p.action(offer)
		}
	}
	return p
}

func (p *plugin) action(offer action.Offer) *action.Action {
	return &action.Action{
		Name:      offer.Name,
		Doc:       offer.Doc,
		Schema:    offer.Schema,
		Resumable: offer.Resumable,
		Run: func(
			ctx context.Context, host action.Host, invocation action.Invocation,
		) (result action.Result, err error) {
			err = p.call(ctx, offer.Name, func(on *process) error {
				result, err = on.client.Run(ctx, offer.Name, meteredHost{host, on}, invocation)
				return err
			})
			return result, err
		},
	}
}

// call lends use a process, and names the plugin in whatever fault it shows.
func (p *plugin) call(ctx context.Context, name string, use func(*process) error) error {
	err := p.processes.useLive(ctx, p.program, use)
	if errors.Is(err, action.ErrCancelled) {
		return fmt.Errorf("%s.%s was cancelled", p.description.Name, name)
	}
	if fault, ok := errors.AsType[*action.Fault](err); ok {
		return fmt.Errorf("%s.%s: the plugin %s %s", p.description.Name, name, p.description.Name, fault.What)
	}
	return err
}

func (p *plugin) binaryFor(platform execstream.Platform) (execstream.Binary, error) {
	if p.installation == nil {
		return execstream.Binary{}, errors.New("the bundled plugin has no binary for a node")
	}
	once, _ := p.binaries.LoadOrStore(platform,
		sync.OnceValues(func() (execstream.Binary, error) { return p.installation.Binary(platform) }))
	return once.(func() (execstream.Binary, error))()
}

func (p *plugin) hasResource(short string) bool {
	return p.installation != nil && p.installation.Files[bundle.ResourceFile(short)] != ""
}

// meteredHost counts an action's messages as output of its process.
type meteredHost struct {
	action.Host
	process *process
}

func (m meteredHost) Log(ctx context.Context, level action.Level, message string) error {
	if !m.process.output.admit(len(message), 1) {
		return errors.New("too much output")
	}
	return m.Host.Log(ctx, level, message)
}
