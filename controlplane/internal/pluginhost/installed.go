package pluginhost

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/filestamp"
	"github.com/musterfleet/muster/proto/mask"
)

// installedProgram must follow the Load of in, whose measurement of the binary holds until the file changes.
func installedProgram(in bundle.Installation, manifest *bundle.Manifest) program {
	path := in.Path(bundle.BinaryFile(bundle.ThisPlatform()))
	var mu sync.Mutex
	measured, _ := filestamp.Of(path) // Without it, each start measures again.
	return program{plugin: in.Name, argv: []string{path}, environment: manifest.Environment, verify: func() error {
		mu.Lock()
		defer mu.Unlock()
		now, err := filestamp.Of(path)
		if err == nil && now == measured {
			measured = filestamp.Stamp{} // A restart is rare, and follows a fault.
			return nil
		}
		_, err = in.Binary(bundle.ThisPlatform())
		return err
	}}
}

// Describe starts a binary of the plugin once, to ask what it offers.
func Describe(
	ctx context.Context, manifest *bundle.Manifest, binary string,
) (description action.Description, err error) {
	processes := newProcesses(Config{Secrets: mask.NewSet()})
	defer processes.close()
	ctx, cancel := context.WithTimeout(ctx, 2*StartTime)
	defer cancel()
	program := program{plugin: manifest.FullName(), argv: []string{binary}, environment: manifest.Environment}
	err = processes.use(ctx, program, func(on *process) (err error) {
		description, err = on.client.Describe(ctx)
		return err
	})
	if fault, ok := errors.AsType[*action.Fault](err); ok {
		err = fmt.Errorf("the plugin %s %s", program.plugin, fault.What)
	}
	return description, err
}
