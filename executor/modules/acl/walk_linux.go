package acl

import "golang.org/x/sys/unix"

// pathOnly opens a file without the right to read or write it.
const pathOnly = unix.O_PATH
