package executor

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// polledJobCommand is like [jobCommand], for a job whose result a call waits for. The process inherits the job's
// file, locked, and writes its result there. Any executor can thus tell when it has ended, and how.
const polledJobCommand = "internal-polled-job"

// The descriptors that a polled job inherits.
const (
	resultDescriptor = 3
	outputDescriptor = 4
)

var errJobLost = errors.New("outcome unknown: the connection broke, and the task's job has left no result")

func jobPath(request *executorv1.Call) string {
	job := request.GetPolledJob()
	return filepath.Join(module.ExpandPath(request, string(job.GetDirectory())), filepath.Base(job.GetId()))
}

func createJobFile(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// attendJob starts a polled job, and passes on its output until it has ended. The job goes on if the call is
// cancelled, since a broken connection does that too.
func attendJob(
	ctx context.Context, file *os.File, request *executorv1.Call, services module.Services,
) (*executorv1.Result, error) {
	output, jobsEnd, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	defer output.Close()
	args := []string{polledJobCommand, file.Name(), request.GetPolledJob().GetOwner()}
	err = detach(request, args, file, jobsEnd)
	if err := errors.Join(err, file.Close(), jobsEnd.Close()); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = output.SetReadDeadline(time.Now()) })() // It may be closed already.
	frames := bufio.NewReader(output)
	for {
		frame := &executorv1.Output{}
		if protodelim.UnmarshalFrom(frames, frame) != nil {
			return awaitJob(ctx, file.Name())
		}
		services.Output(frame.GetChannel(), frame.GetText())
	}
}

// awaitJob waits for a polled job to let go of its file, and reads the result.
func awaitJob(ctx context.Context, path string) (*executorv1.Result, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errJobLost
	}
	if err != nil {
		return nil, fmt.Errorf("outcome unknown: %w", err)
	}
	defer file.Close()
	const longestPause = 100 * time.Millisecond
	pause := time.Millisecond
	for errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK) {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pause):
		}
		pause = min(2*pause, longestPause)
	}
	result := &executorv1.Result{}
	whole := protodelim.UnmarshalOptions{MaxSize: -1} // The size of a result is checked before it is sent.
	if whole.UnmarshalFrom(bufio.NewReader(file), result) != nil {
		return nil, errJobLost
	}
	return result, nil
}

func endJob(ctx context.Context, path string) (*executorv1.Result, error) {
	if err := endJobsWhere(ctx, func(itsPath, _ string) bool { return itsPath == path }); err != nil {
		return nil, err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	values := value.NewMap(1).Set("results_file", value.Text(path))
	return &executorv1.Result{Data: value.MapToProto(values)}, nil
}

func runPolledJob() error {
	// A daemon that the task starts must not hold the lock or the pipe.
	unix.CloseOnExec(resultDescriptor)
	unix.CloseOnExec(outputDescriptor)
	if err := unix.SetNonblock(outputDescriptor, true); err != nil {
		return err
	}
	file := os.NewFile(resultDescriptor, "result")
	output := &jobOutput{pipe: os.NewFile(outputDescriptor, "output")}
	return runDetached(output.write, func(result *executorv1.Result) error {
		return errors.Join(writeFrame(file, result), file.Close())
	})
}

// jobOutput sends a job's output to the executor that started it, for as long as that one reads it.
type jobOutput struct {
	mu   sync.Mutex
	pipe *os.File
}

func (o *jobOutput) write(channel executorv1.Channel, text []byte) {
	// An executor whose connection hangs stops reading, and must not hold up the job.
	const patience = 5 * time.Second
	o.mu.Lock()
	defer o.mu.Unlock()
	err := o.pipe.SetWriteDeadline(time.Now().Add(patience))
	if err == nil {
		err = writeFrame(o.pipe, &executorv1.Output{Channel: channel, Text: text})
	}
	if err != nil {
		_ = o.pipe.Close() // The result holds all of the output.
	}
}

func writeFrame(w io.Writer, frame proto.Message) error {
	_, err := protodelim.MarshalTo(w, frame)
	return err
}
