package module

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// ProgramCommand is the argument with which an executor starts a plugin's
// binary. The binary reads one Call from standard input, and writes its Result
// to descriptor 3, which leaves the outputs free for whatever its code prints.
const ProgramCommand = "muster-module"

const resultDescriptor = 3

// RunProgram is the executor's side of [ProgramCommand].
func RunProgram(cmd *exec.Cmd, call *executorv1.Call, services Services) (*executorv1.Result, error) {
	request, err := proto.Marshal(call)
	if err != nil {
		return nil, err
	}
	replies, replyEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer replies.Close()
	printed := &capture{abort: func(error) { _ = cmd.Process.Kill() }}
	cmd.Stdin = bytes.NewReader(request)
	cmd.Stdout = printed
	cmd.Stderr = printed
	cmd.ExtraFiles = []*os.File{replyEnd}
	ended, err := services.start(cmd, replyEnd)
	_ = replyEnd.Close() // Only the program writes to it.
	if err != nil {
		return nil, err
	}
	defer ended()
	reply, _ := io.ReadAll(io.LimitReader(replies, 2*MaxOutputSize)) // A short read fails to parse.
	_ = replies.Close()
	exit := cmd.Wait()
	result := &executorv1.Result{}
	if err := proto.Unmarshal(reply, result); err != nil || result.GetCallId() != call.GetId() {
		//nolint:errorlint // exit may be nil.
		return nil, fmt.Errorf("the module %s ended without a result (%v): %s", call.GetModule(), exit,
			strings.TrimSpace(printed.kept.String()))
	}
	return result, nil
}

// ServeProgram is the plugin's side of [ProgramCommand].
func ServeProgram(ctx context.Context, modules []Module) error {
	syscall.CloseOnExec(resultDescriptor)
	request, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	call := &executorv1.Call{}
	if err := proto.Unmarshal(request, call); err != nil {
		return err
	}
	secrets := mask.NewSet()
	for _, secret := range call.GetSecrets() {
		secrets.Add(string(secret))
	}
	result := Refuse(call, fmt.Errorf("the plugin has no module %q", call.GetModule()))
	if i := slices.IndexFunc(modules, func(m Module) bool { return m.Name == call.GetModule() }); i >= 0 {
		result = Run(ctx, modules[i], call, Services{Secrets: secrets})
	}
	// The executor masks the result, but protobuf would not get that far with other bytes.
	for _, texts := range [][]string{result.GetWarnings(), result.GetChanges(), result.GetAssumptions()} {
		for i, text := range texts {
			texts[i] = strings.ToValidUTF8(text, "\ufffd")
		}
	}
	reply, err := proto.Marshal(result)
	if err == nil {
		_, err = os.NewFile(resultDescriptor, "result").Write(reply)
	}
	return err
}
