package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
)

// raceHook is added to both programs. Workers, plugins and the executors that they start get a fixed
// environment and no standard error, so each process must itself tell the detector where to report.
const raceHook = `package main

import (
	"os"
	"syscall"
)

func init() {
	const options = %q
	if os.Getenv("GORACE") == options {
		return
	}
	self, err := os.Executable()
	if err != nil {
		panic(err)
	}
	os.Setenv("GORACE", options)
	panic(syscall.Exec(self, os.Args, os.Environ()))
}
`

// racing reports whether the tests were built with -race. The binaries then are too.
func racing() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// fewerIfRacing chooses how much work a test does. The detector makes the programs several times slower.
func fewerIfRacing(usual, racingSize int) int {
	if racing() {
		return racingSize
	}
	return usual
}

func raceReportDir() string { return filepath.Join(binDir, "races") }

// raceOptions is the value of GORACE. A program that is given it need not start over, which saves half its start.
func raceOptions() string {
	return "atexit_sleep_ms=0 log_path=" + filepath.Join(raceReportDir(), "report")
}

// sqliteUnchecked leaves the detector out of SQLite, which is translated C and many times slower under it.
// Its other packages must keep it, or the generic code of sync.Map would lose it too.
// CI gives go test the same flag, so that the two builds share their packages.
const sqliteUnchecked = "-gcflags=modernc.org/sqlite/lib=-race=false"

// prepareRaceBuild returns the flags of go build that add the detector and the hook.
func prepareRaceBuild() ([]string, error) {
	root, err := filepath.Abs(repository)
	if err != nil {
		return nil, err
	}
	hook := filepath.Join(binDir, "race_hook.go")
	added := map[string]string{}
	for _, program := range programs {
		added[filepath.Join(root, program, "race_hook.go")] = hook
	}
	overlay, err := json.Marshal(map[string]any{"Replace": added})
	if err != nil {
		return nil, err
	}
	overlayFile := filepath.Join(binDir, "overlay.json")
	err = errors.Join(
		os.WriteFile(hook, fmt.Appendf(nil, raceHook, raceOptions()), 0o644),
		os.WriteFile(overlayFile, overlay, 0o644),
		os.Mkdir(raceReportDir(), 0o777),
		os.Chmod(raceReportDir(), 0o777), // Workers run as another user.
	)
	return []string{"-race", sqliteUnchecked, "-ldflags=-s", "-overlay", overlayFile}, err
}

// reportedRaces holds what the detector has found in any process of the binaries.
func reportedRaces() error {
	paths, err := filepath.Glob(filepath.Join(raceReportDir(), "*"))
	for _, path := range paths {
		report, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr, fmt.Errorf("FAIL: a process had a data race:\n%s", report))
	}
	return err
}
