package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Keep is the life of a keeper.
func Keep() error {
	// Anywhere else, it would change the machine's own mounts and kill the machine's own processes.
	if os.Getpid() != 1 || os.Getppid() != 0 {
		return errors.New("only muster server starts this command")
	}
	// The keeper holds them all to its end, so the server sees the program's connection close only after the report.
	for _, fd := range []int{passedFD, controlFD, leaseFD} {
		syscall.CloseOnExec(fd)
	}
	control := os.NewFile(controlFD, "server")
	var spec Spec
	if err := json.NewDecoder(control).Decode(&spec); err != nil {
		return err
	}
	reports := json.NewEncoder(control)
	if err := detach(); err != nil {
		return reports.Encode(report{Refusal: err.Error()})
	}
	if err := arrange(spec); err != nil {
		return reports.Encode(report{Fault: "the run's directories could not be arranged: " + err.Error()})
	}
	program, err := startProgram(spec)
	if err != nil {
		return reports.Encode(report{Fault: fmt.Sprintf(
			"%s; --work-dir must be open to every user, and allow programs to run", err)})
	}
	if err := reports.Encode(report{}); err != nil {
		return err
	}

	exited := make(chan syscall.WaitStatus, 1)
	go reap(program, exited)
	abandoned := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, control) // It ends with the server.
		close(abandoned)
	}()
	err = reports.Encode(watch(spec, exited, abandoned))
	// The user's lease ends with this process, so none of the user's may be left by then.
	_ = syscall.Kill(-1, syscall.SIGKILL)
	for range exited {
		continue
	}
	return err
}

func startProgram(spec Spec) (pid int, err error) {
	// What follows holds for one thread, from which the program must be started.
	runtime.LockOSThread()
	if spec.User.Own {
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return 0, err
		}
	}
	// The server's keyring would be common to all runs. Where this fails, runs can use no keyring either.
	_, _ = unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0)
	if err := applyLimits(spec); err != nil {
		return 0, err
	}
	return syscall.ForkExec(spec.Args[0], spec.Args, &syscall.ProcAttr{
		Dir:   spec.Dir,
		Env:   spec.Env,
		Files: []uintptr{0, 1, 2, passedFD},
		Sys: &syscall.SysProcAttr{
			Setsid:     true,
			Credential: &syscall.Credential{Uid: spec.User.UID, Gid: spec.User.GID, Groups: spec.User.Groups},
		},
	})
}

// reap collects orphans too, as a first process must. It closes exited when no process is left.
func reap(program int, exited chan<- syscall.WaitStatus) {
	defer close(exited)
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WALL, nil)
		if errors.Is(err, syscall.ECHILD) {
			return
		}
		if pid == program {
			exited <- status
		}
	}
}

// watch returns when the run is over.
func watch(spec Spec, exited <-chan syscall.WaitStatus, abandoned <-chan struct{}) report {
	for pause := shortestPause; ; {
		select {
		case <-abandoned:
			return report{}
		case status := <-exited:
			// It may have died of a thread that it could not start.
			return report{Limit: spec.Limits.passedBy(measure(true)), Fault: describeExit(status)}
		case <-time.After(pause):
		}
		began := time.Now()
		used := measure(false)
		if used.memory > spec.Limits.Memory {
			used = measure(true)
		}
		if reason := spec.Limits.passedBy(used); reason != "" {
			return report{Limit: reason}
		}
		pause = spec.Limits.pauseAfter(used, time.Since(began))
		_ = showAccount(spec) // The next round tries again.
	}
}

func describeExit(status syscall.WaitStatus) string {
	switch {
	case status.Signaled():
		return "signal: " + status.Signal().String()
	case status.ExitStatus() != 0:
		return fmt.Sprintf("exit status %d", status.ExitStatus())
	}
	return ""
}
