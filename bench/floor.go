package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/musterfleet/muster/proto/execstream"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// echoCommand makes this program the far end of the bare echo.
const echoCommand = "serve-echo"

// pipes is a connection made of two of them, as a local executor's is.
type pipes struct {
	net.Conn
	in, out *os.File
}

func (p pipes) Read(into []byte) (int, error)  { return p.in.Read(into) }
func (p pipes) Write(data []byte) (int, error) { return p.out.Write(data) }

func overPipes(in, out *os.File) net.Conn {
	rest, _ := net.Pipe() // It serves the addresses and deadlines, which gRPC asks for and does not need.
	return pipes{rest, in, out}
}

type echo struct {
	executorv1.UnimplementedExecutorServiceServer
	conns chan net.Conn
}

func (e echo) Accept() (net.Conn, error) { return <-e.conns, nil }
func (echo) Close() error                { return nil }
func (echo) Addr() net.Addr              { return &net.UnixAddr{} }

func (echo) Session(stream executorv1.ExecutorService_SessionServer) error {
	for {
		frame, err := stream.Recv()
		if err == nil {
			err = stream.Send(&executorv1.NodeFrame{
				Frame: &executorv1.NodeFrame_Result{Result: &executorv1.Result{CallId: frame.GetCall().GetId()}},
			})
		}
		if err != nil {
			return err
		}
	}
}

// serveEcho has the executor's window sizes, so that the two compare.
func serveEcho() {
	server := grpc.NewServer(grpc.StaticStreamWindowSize(execstream.WindowSize),
		grpc.StaticConnWindowSize(execstream.WindowSize))
	service := echo{conns: make(chan net.Conn, 1)}
	executorv1.RegisterExecutorServiceServer(server, service)
	service.conns <- overPipes(pollable(os.Stdin), pollable(os.Stdout))
	check(server.Serve(service))
}

// startEcho returns one round trip to a child process that does nothing but answer.
func (l *lab) startEcho() (roundTrip, stop func()) {
	child := l.command(must(os.Executable()), echoCommand)
	in := must(child.StdoutPipe())
	out := must(child.StdinPipe())
	check(child.Start())
	channel := must(grpc.NewClient(
		"passthrough:///echo",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(execstream.WindowSize),
		grpc.WithStaticConnWindowSize(execstream.WindowSize),
		grpc.WithContextDialer(
			func(context.Context, string) (net.Conn, error) { return overPipes(in.(*os.File), out.(*os.File)), nil }),
	))
	stream := must(executorv1.NewExecutorServiceClient(channel).Session(l.ctx))
	frame := &executorv1.ControlFrame{
		Frame: &executorv1.ControlFrame_Call{Call: &executorv1.Call{Id: strings.Repeat("x", 100)}},
	}
	return func() {
			check(stream.Send(frame))
			must(stream.Recv())
		}, func() {
			_ = child.Process.Kill()
			_ = child.Wait()
			_ = channel.Close()
		}
}

func besideEcho(l *lab) {
	const tasks = 5000
	run := func(count int) func() {
		name := fmt.Sprint(count, ".yml")
		l.write(name, "- hosts: all\n  gather_facts: false\n  tasks:\n"+strings.Repeat(
			"    - file: {path: "+l.dir+", state: directory}\n", count))
		return func() { output(l.command("muster", "run", "-c", "local", "-i", "h,", name)) }
	}
	compile := func() { output(l.command("muster", "run", "-i", "h,", "--syntax-check", fmt.Sprint(1+tasks, ".yml"))) }
	roundTrip, stop := l.startEcho()
	defer stop()
	echoes := func() {
		for range tasks {
			roundTrip()
		}
	}
	took := race(9, run(1+tasks), run(1), compile, echoes)
	each := func(d time.Duration) float64 { return d.Seconds() * 1e6 / tasks }
	task := each(took[0].median() - took[1].median())
	echoed := each(took[3].median())
	row("bare gRPC echo", "%.0f µs", echoed)
	row("a converged file task", "%.0f µs, of which compiling takes up to %.0f", task, each(took[2].median()))
	row("ratio", "%.1fx", task/echoed)
}

// firstTask times from starting the process until its first result has been printed.
func firstTask(l *lab) {
	l.writeWorkload(200)
	run := func() *lineWatch { return l.watch("run", "-i", "local.ini", "site.yml") }
	run().until("PLAY RECAP").end()
	var took times
	for range 21 {
		began := time.Now()
		w := run().until("ok: [")
		took = append(took, time.Since(began))
		w.end()
	}
	row("the first of 200 tasks has ended", "%s", took.sorted())
}

// lineWatch follows what muster prints.
type lineWatch struct {
	lines *bufio.Scanner
	end   func()
}

func (l *lab) watch(args ...string) *lineWatch {
	cmd := l.command("muster", args...)
	printed := must(cmd.StdoutPipe())
	check(cmd.Start())
	return &lineWatch{bufio.NewScanner(printed), func() {
		must(io.Copy(io.Discard, printed))
		check(cmd.Wait())
	}}
}

func (w *lineWatch) until(prefix string) *lineWatch {
	for w.lines.Scan() {
		if strings.HasPrefix(w.lines.Text(), prefix) {
			return w
		}
	}
	panic(failure{fmt.Errorf("muster never printed %q", prefix)})
}

func pollable(file *os.File) *os.File {
	fd := must(syscall.Dup(int(file.Fd())))
	check(syscall.SetNonblock(fd, true))
	return os.NewFile(uintptr(fd), file.Name())
}
