package conformance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// callModule runs the subject as an executor does, in check mode.
func (t *trial) callModule(ctx context.Context, name string, args *value.Map) (*executorv1.Result, error) {
	group, err := pluginhost.StartGroup()
	if err != nil {
		return nil, err
	}
	defer group.End()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd := exec.CommandContext(ctx, t.subject.Path, module.ProgramCommand)
	cmd.Dir = t.workDir
	// On a node, a module has the executor's environment.
	cmd.Env = pluginhost.Environ(append([]string{"PATH"}, t.subject.Environment...))
	cmd.WaitDelay = t.limits.exit
	group.Add(cmd)
	request := &executorv1.Call{
		Id:        sampleText,
		Module:    name,
		Arguments: value.MapToProto(args),
		Mode:      executorv1.Mode_MODE_CHECK,
		Reply:     executorv1.Reply_REPLY_DATA,
	}
	var result *executorv1.Result
	ended := make(chan error, 1)
	// A descendant may hold descriptor 3 open for ever, so this is not waited for.
	go func() {
		var err error
		result, err = module.RunProgram(cmd, request, module.Services{})
		ended <- err
	}()
	select {
	case err := <-ended:
		if err != nil {
			return nil, errors.New(shorten(err.Error()))
		}
		return result, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(t.subject.CallTime):
		return nil, fmt.Errorf("it did not give a Result and exit within %s", t.subject.CallTime)
	}
}

func (t *trial) runsModules(ctx context.Context) error {
	offered := false
	for _, offer := range t.description.Offers {
		if offer.Kind != action.KindModule {
			continue
		}
		offered = true
		if _, err := t.callModule(ctx, offer.Name, goodArguments(offer.Schema)); err != nil {
			return fmt.Errorf("the module %s: %w", offer.Name, err)
		}
		for _, bad := range mistakes(offer.Schema) {
			if err := t.moduleMustFail(ctx, offer.Name, bad.args); err != nil {
				return fmt.Errorf("the module %s: %s, %w", offer.Name, bad.what, err)
			}
		}
	}
	if !offered {
		return inapplicable("it offers no module")
	}
	if err := t.moduleMustFail(ctx, unknownName, nil); err != nil {
		return fmt.Errorf("asked for the module %s, %w", unknownName, err)
	}
	return nil
}

func (t *trial) moduleMustFail(ctx context.Context, name string, args *value.Map) error {
	result, err := t.callModule(ctx, name, args)
	if err == nil && !result.GetFailed() {
		return errors.New("it succeeded")
	}
	return err
}

func (t *trial) honoursCheckMode(ctx context.Context) error {
	var verdict error = inapplicable("it offers no action or module")
	given := filepath.Join(t.workDir, sampleText)
	for _, offer := range t.description.Offers {
		if err := os.RemoveAll(given); err != nil {
			return err
		}
		// How the call ends is the business of other rules.
		switch offer.Kind {
		case action.KindAction:
			_, _ = t.complete(ctx, goodStart(offer))
		case action.KindModule:
			_, _ = t.callModule(ctx, offer.Name, goodArguments(offer.Schema))
		default:
			continue
		}
		if _, err := os.Lstat(given); err == nil {
			return fmt.Errorf("the %s %s made the file %q", offer.Kind, offer.Name, sampleText)
		}
		verdict = nil
	}
	return verdict
}
