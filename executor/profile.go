//go:build profile

package executor

import (
	"bytes"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strings"
	"syscall"
)

// Profile samples the process until stop is called, into a file in the directory that MUSTER_PROFILE names.
// SIGUSR1 writes a profile of the heap beside it.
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
	go profileHeapOnSignal(strings.TrimSuffix(file.Name(), ".pprof") + ".heap")
	return pprof.StopCPUProfile
}

func profileHeapOnSignal(path string) {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	for range asked {
		runtime.GC()
		var profile bytes.Buffer
		err := pprof.WriteHeapProfile(&profile)
		if err == nil {
			err = os.WriteFile(path, profile.Bytes(), 0o644)
		}
		if err != nil {
			panic(err)
		}
	}
}
