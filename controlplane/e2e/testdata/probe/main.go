// Command probe is a plugin that misbehaves on request, and reports what it can see.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/musterfleet/muster/plugins/sdk"
)

func main() {
	fmt.Println("a line before the handshake")
	switch os.Getenv("PROBE_START") {
	case "future":
		fmt.Println("1|99|unix|/nowhere|grpc|")
		time.Sleep(time.Hour)
	case "exit":
		fmt.Fprintln(os.Stderr, "no licence")
		os.Exit(7)
	case "hang":
		time.Sleep(time.Hour)
	}
	sdk.Serve("lab.probe", sdk.NewAction("misbehave", misbehave), sdk.NewAction("look", look),
		sdk.NewAction("echo", echo), sdk.NewAction("leak", leak), sdk.NewAction("gather", gather),
		sdk.NewAction("call", call), sdk.NewFilter("explode", explode), sdk.NewModule("refuse", refuse))
}

type misbehaveArgs struct {
	How string `arg:"how"`
	// Trace gets a line for each attempt: the pid, that of a child, and the temporary directory.
	Trace string `arg:"trace,required"`
}

func misbehave(ctx context.Context, task *sdk.Task, args misbehaveArgs) (sdk.Result, error) {
	dir, err := task.TempDir(ctx)
	child := exec.Command("/bin/sleep", "3600")
	trace, traceErr := os.OpenFile(args.Trace, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err := errors.Join(err, traceErr, child.Start()); err != nil {
		return sdk.Result{}, err
	}
	fmt.Fprintln(trace, os.Getpid(), child.Process.Pid, dir)
	switch args.How {
	case "panic":
		panic("out of cheese")
	case "crash":
		go panic("out of cheese")
	case "exit":
		fmt.Fprintln(os.Stderr, "giving up")
		os.Exit(3)
	case "freeze":
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	case "wait":
		<-ctx.Done()
		return sdk.Result{}, ctx.Err()
	case "flood":
		for {
			fmt.Println("and another thing")
		}
	case "flood without lines":
		for {
			fmt.Fprint(os.Stderr, strings.Repeat("x", 1<<16))
		}
	case "flood the log":
		for {
			task.Log(ctx, "%s", strings.Repeat("x", 1<<20))
		}
	}
	time.Sleep(time.Hour)
	return sdk.Result{}, nil
}

func look(_ context.Context, task *sdk.Task, _ struct{}) (sdk.Result, error) {
	input, err := io.ReadAll(os.Stdin)
	var names []string
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); !strings.HasPrefix(name, "PLUGIN_") {
			names = append(names, name)
		}
	}
	return sdk.Result{
		Values: sdk.Values{"pid": os.Getpid(), "input": string(input), "environment": names},
		Facts:  sdk.Values{"looked_at": task.Host()},
	}, err
}

func echo(ctx context.Context, task *sdk.Task, args struct {
	Variable string `arg:"variable"`
}) (sdk.Result, error) {
	var v sdk.Value
	err := task.Var(ctx, args.Variable, &v)
	return sdk.Result{Values: sdk.Values{"value": v}}, err
}

func leak(ctx context.Context, task *sdk.Task, args struct {
	Password string `arg:"password,secret"`
	Panic    bool   `arg:"panic"`
}) (sdk.Result, error) {
	minted := "minted-" + strconv.Itoa(6*7) + "-token"
	if err := task.RegisterSecret(ctx, minted); err != nil {
		return sdk.Result{}, err
	}
	both := args.Password + " and " + minted
	// The secrets straddle the 64 KiB at which lines are broken, and arrive in pieces.
	fmt.Print(strings.Repeat(".", 64<<10-12))
	for _, r := range "stdout " + both + "\n" {
		fmt.Print(string(r))
	}
	fmt.Fprintln(os.Stderr, "stderr", both)
	task.Log(ctx, "log %s", both)
	task.Warn(ctx, "warning %s", both)
	if args.Panic {
		panic("panic " + both)
	}
	return sdk.Result{}, errors.New("error " + both)
}

var (
	arrived  atomic.Int64
	complete = make(chan struct{})
)

// gather returns only once all the hosts are inside it.
func gather(ctx context.Context, task *sdk.Task, args struct {
	Hosts int64 `arg:"hosts"`
}) (sdk.Result, error) {
	if arrived.Add(1) == args.Hosts {
		close(complete)
	}
	select {
	case <-complete:
	case <-ctx.Done():
	}
	return task.Run(ctx, "ping", sdk.Args{"data": task.Host()})
}

func call(ctx context.Context, task *sdk.Task, args struct {
	Name string   `arg:"name"`
	Args *sdk.Map `arg:"args"`
}) (sdk.Result, error) {
	return task.Run(ctx, args.Name, sdk.ArgsOf(args.Args))
}

func explode(context.Context, string, struct{}) (string, error) { panic("out of cheese") }

func refuse(context.Context, *sdk.Node, struct{}) (sdk.Plan, error) {
	return sdk.Plan{}, &sdk.Failure{Result: sdk.Result{Message: "not today", Values: sdk.Values{"code": 7}}}
}
