//go:build profile

package executor

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
)

// Profile samples the process until stop is called, into a file in the directory that MUSTER_PROFILE names.
func Profile() (stop func()) {
	dir := os.Getenv("MUSTER_PROFILE")
	if dir == "" {
		return func() {}
	}
	file, err := os.Create(filepath.Join(dir, fmt.Sprintf("%s-%d.pprof", filepath.Base(os.Args[0]), os.Getpid())))
	if err == nil {
		err = pprof.StartCPUProfile(file)
	}
	if err != nil {
		panic(err)
	}
	return pprof.StopCPUProfile
}
