package executor

import (
	"context"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"github.com/musterfleet/muster/executor/internal/cache"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// programs runs the modules that plugins bring, from binaries cached by digest.
type programs struct{ cache.Files }

func (p *programs) run(
	ctx context.Context, request *executorv1.Call, services module.Services,
) (*executorv1.Result, error) {
	path, err := p.Install(ctx, module.NewContent(request.GetProgram(), services))
	if err != nil {
		return nil, fmt.Errorf("the plugin that holds the module %s could not be installed on the node: %w",
			request.GetModule(), err)
	}
	cmd := exec.CommandContext(ctx, path, module.ProgramCommand)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// On SIGTERM it kills the commands that it has started, and reports.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = time.Second
	return module.RunProgram(cmd, request, services)
}
