//go:build !linux

package sandbox

import (
	"fmt"
	"os"
)

var errNotLinux = fmt.Errorf("%w: they need Linux", ErrRefused)

// Start always fails.
func Start(Spec, *os.File, *Lease) (stop func() error, err error) { return nil, errNotLinux }

// Keep always fails.
func Keep() error { return errNotLinux }

// LeaseUser always fails.
func LeaseUser(string) (*Lease, error) { return nil, errNotLinux }

// DefaultLimits has none to give.
func DefaultLimits() Limits { return Limits{} }
