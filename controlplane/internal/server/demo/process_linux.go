package demo

import "syscall"

// tiedToServer leaves Ctrl-C to the server, and ends an executor even if the server is killed.
func tiedToServer() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
