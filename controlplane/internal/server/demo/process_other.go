//go:build !linux

package demo

import "syscall"

// tiedToServer leaves Ctrl-C to the server.
func tiedToServer() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
