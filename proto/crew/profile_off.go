//go:build !profile

package crew

// Profile does nothing, unless the program is built with -tags profile.
func Profile() (stop func()) { return func() {} }
