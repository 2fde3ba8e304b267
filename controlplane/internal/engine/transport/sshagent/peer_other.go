//go:build !linux

package sshagent

import "net"

// fromDescendant leaves it to the mode of the socket's directory.
func fromDescendant(*net.UnixConn) bool { return true }
