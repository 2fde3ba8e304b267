//go:build !linux

package fsattr

import "errors"

func readFlags(Info) (Flags, uint32, error) { return 0, 0, errors.ErrUnsupported }

func writeFlags(Info, Flags) error { return errors.ErrUnsupported }
