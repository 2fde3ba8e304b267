//go:build !linux

package acl

// pathOnly is never used, since the module refuses other systems than Linux.
const pathOnly = 0
