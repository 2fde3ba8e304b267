//go:build !linux

package fsattr

import "errors"

func readFlags(string) (Flags, uint32, error) { return 0, 0, errors.ErrUnsupported }

func writeFlags(string, Flags) error { return errors.ErrUnsupported }
