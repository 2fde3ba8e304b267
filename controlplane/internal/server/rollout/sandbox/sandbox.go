// Package sandbox keeps a run from the others on the server's machine.
//
// The server starts a keeper, as root and as the first process of new namespaces for processes, mounts and IPC.
// The keeper arranges the run's view of the files, starts its program as the run's user, and watches its limits.
// When the keeper ends, for whatever reason, the kernel ends every process of the run.
package sandbox

import "errors"

// Command is the first argument with which the muster binary becomes a keeper.
const Command = "rollout-keeper"

// ErrRefused says that this machine does not let the server make a sandbox.
var ErrRefused = errors.New("the kernel refuses the namespaces that keep runs apart")

// User is who a run's processes are.
type User struct {
	Name, Home string
	UID, GID   uint32
	Groups     []uint32
	// Own is set if the user exists for this run alone, and is no account of the machine.
	Own bool
}

// Limits bound all the processes of a run together.
type Limits struct {
	// Memory is in bytes.
	Memory uint64
	// Processes counts threads too, as the kernel does.
	Processes uint64
}

// Spec describes a sandbox.
type Spec struct {
	// Args is the program with its arguments, which starts in Dir.
	Args, Env []string
	Dir       string
	User      User
	Limits    Limits
	// Root holds the directories of all runs. Of what is in it, this run sees only Visible.
	Root    string
	Visible []string
	// State is a directory for the keeper, which lasts as long as the run does.
	State string
	// Hidden names directories that the run finds empty.
	Hidden []string
}

// LimitError says that a run was ended for passing one of its limits.
type LimitError struct{ Reason string }

func (e *LimitError) Error() string { return e.Reason }

// report is what a keeper tells the server: once when the program has started, and once when it has ended.
// An empty one says that all is well.
type report struct {
	Refusal, Limit, Fault string
}
