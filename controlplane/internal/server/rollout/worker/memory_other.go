//go:build !linux

package worker

// hideMemory has nothing to do where tracing a process takes more than being its user.
func hideMemory() error { return nil }
