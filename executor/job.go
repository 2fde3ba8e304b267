package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// jobCommand makes a process run the call on its standard input, and leave the
// result as JSON in the file that the next argument names. The last is its owner, for [endJobs].
const jobCommand = "internal-job"

// starter stands in for the module of a call that is to run in the background:
// once the guards have passed, it hands the call to a process that outlives this one.
func starter(request *executorv1.Call) module.Module {
	type anyArgs struct {
		Rest *value.Map `arg:",rest"`
	}
	return module.New(request.GetModule(), func(_ context.Context, node *module.Node, _ anyArgs) (module.Plan, error) {
		if request.GetStrictSecrets() && len(request.GetSecrets()) > 0 {
			return module.Plan{}, errors.New(
				"refused by --strict-secrets: a background job leaves its result, and any secret in it, in a file; use a poll above 0")
		}
		id := fmt.Sprintf("j%d.%d", rand.Uint64(), os.Getpid())
		path := filepath.Join(node.ExpandPath(string(request.GetJob().GetDirectory())), id)
		return module.Change("start the job %s", id).By(func(context.Context) error { return startJob(request, path) }).
			Returning(jobState(false).Set("ansible_job_id", value.Text(id)).Set("results_file", value.Text(path))), nil
	})
}

func jobState(finished bool) *value.Map {
	return value.NewMap(4).Set("started", value.Bool(true)).Set("finished", value.Bool(finished))
}

func startJob(request *executorv1.Call, path string) error {
	call := proto.CloneOf(request)
	call.TimeoutMs = request.GetJob().GetTimeoutMs()
	call.Reply = executorv1.Reply_REPLY_DATA
	call.Guards = nil
	call.Job = nil
	input, err := proto.Marshal(call)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), writeJob(path, jobState(false))); err != nil {
		return err
	}
	cmd := exec.Command(self, jobCommand, path, request.GetJob().GetOwner())
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	// Written here, since this process may be gone before a goroutine had done it.
	_, err = stdin.Write(input)
	err = errors.Join(err, stdin.Close())
	go func() { _ = cmd.Wait() }() // The job's file says how it ended.
	return err
}

func runJob(path string) error {
	input, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	call := &executorv1.Call{}
	if err := proto.Unmarshal(input, call); err != nil {
		return err
	}
	return operate(func(ctx context.Context, e *Executor) error {
		for _, secret := range call.GetSecrets() {
			e.secrets.Add(string(secret))
		}
		result := module.Run(ctx, e.modules[call.GetModule()], call, module.Services{Secrets: e.secrets})
		return writeJob(path, value.MapFromProto(result.GetData()).Update(jobState(true)).
			Set("changed", value.Bool(result.GetChanged())).
			Set("failed", value.Bool(result.GetFailed())).Set("warnings", value.Texts(result.GetWarnings())))
	})
}

// endJobs returns once no job of an owner runs any more, among those that this user may end.
// It finds them by their arguments, since they outlive the executor that started them.
func endJobs(ctx context.Context, owner string) error {
	isJob := func(pid int) bool {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // It is empty once the process has ended.
		args := strings.Split(string(line), "\x00")
		return len(args) > 3 && args[1] == jobCommand && args[3] == owner
	}
	for _, pid := range module.Processes() {
		if !isJob(pid) || syscall.Kill(pid, syscall.SIGTERM) != nil {
			continue
		}
		for isJob(pid) {
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-time.After(10 * time.Millisecond):
			}
		}
	}
	return nil
}

func writeJob(path string, state *value.Map) error {
	data := value.JSONFormat{}.Append(nil, state)
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
