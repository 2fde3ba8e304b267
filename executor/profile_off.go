//go:build !profile

package executor

// Profile does nothing, unless the program is built with -tags profile.
func Profile() (stop func()) { return func() {} }
