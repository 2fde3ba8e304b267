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

	"github.com/musterfleet/muster/executor/modules/bridge"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// jobCommand makes a process run the call on its standard input, and leave the
// result as JSON in the file that the next argument names. The last is its owner, for [endJobs].
const jobCommand = "internal-job"

// runAsJob runs a call that has async.
func (e *Executor) runAsJob(
	ctx context.Context, m module.Module, request *executorv1.Call, services module.Services,
) (*executorv1.Result, error) {
	content := request.GetContent()
	// A job has no stream to fetch content over.
	needsStream := uint64(len(content.GetInline())) < content.GetSize()
	if m.Name == bridge.Name {
		if _, err := e.programs.Install(ctx, module.NewContent(content, services)); err != nil {
			return nil, err
		}
		needsStream = false
	}
	switch {
	case request.GetJob() != nil:
		starting := proto.CloneOf(request)
		starting.Mode = executorv1.Mode_MODE_UNSPECIFIED // In check mode too there is a job, which only looks.
		return module.Run(ctx, starter(request), starting, services), nil
	case needsStream:
		return module.Run(ctx, m, request, services), nil
	}
	file, err := createJobFile(jobPath(request))
	if err != nil { // The user may have no home.
		result := module.Run(ctx, m, request, services)
		warning := "the task ran, but would have ended with its connection; set ansible_async_dir: " + err.Error()
		result.Warnings = append(result.Warnings, warning)
		return result, nil
	}
	return attendJob(ctx, file, request, services)
}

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
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), writeJob(path, jobState(false))); err != nil {
		return err
	}
	return detach(call, []string{jobCommand, path, request.GetJob().GetOwner()})
}

// detach starts this program in a session of its own, with the call on its standard input.
func detach(call *executorv1.Call, args []string, inherited ...*os.File) error {
	input, err := proto.Marshal(call)
	if err != nil {
		return err
	}
	self, err := ownProgram()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, args...)
	cmd.ExtraFiles = inherited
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

// runDetached runs the call that [detach] has sent, and hands its result to keep.
func runDetached(output func(executorv1.Channel, []byte), keep func(*executorv1.Result) error) error {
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
		services := module.Services{Secrets: e.secrets, Output: output}
		return keep(module.Run(ctx, e.modules[call.GetModule()], call, services))
	})
}

func runJob(path string) error {
	return runDetached(func(executorv1.Channel, []byte) {}, func(result *executorv1.Result) error {
		state := value.MapFromProto(result.GetData()).Update(jobState(true))
		state.Set("changed", value.Bool(result.GetChanged()))
		state.Set("failed", value.Bool(result.GetFailed()))
		state.Set("warnings", value.Texts(result.GetWarnings()))
		if result.GetSkipped() {
			state.Set("skipped", value.Bool(true))
		}
		if result.GetFacts() != nil {
			state.Set("ansible_facts", value.MapFromProto(result.GetFacts()))
		}
		return writeJob(path, state)
	})
}

// endJobs returns once no job of an owner runs any more, among those that this user may end.
func endJobs(ctx context.Context, owner string) error {
	return endJobsWhere(ctx, func(_, itsOwner string) bool { return itsOwner == owner })
}

// endJobsWhere finds jobs by their arguments, since they outlive the executor that started them.
func endJobsWhere(ctx context.Context, matches func(path, owner string) bool) error {
	isJob := func(pid int) bool {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // It is empty once the process has ended.
		args := strings.Split(string(line), "\x00")
		return len(args) > 3 && (args[1] == jobCommand || args[1] == polledJobCommand) && matches(args[2], args[3])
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
