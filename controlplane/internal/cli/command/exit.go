package command

// The exit codes, which are ansible-playbook's where it has one.
const (
	ExitError       = 1
	ExitFailed      = 2
	ExitUsage       = 2
	ExitFindings    = 2
	ExitChanges     = 3
	ExitUnreachable = 4
	ExitBadInput    = 4
	ExitInterrupted = 99
)

// Error ends the program with a code, after showing err if there is one.
type Error struct {
	Code int
	Err  error
}

func (e Error) Error() string {
	if e.Err == nil {
		return ""
	}
	return e.Err.Error()
}

// Exit returns the error that ends the program with code. It shows err, unless that is nil.
func Exit(code int, err error) error { return Error{Code: code, Err: err} }
