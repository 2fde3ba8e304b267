package sandbox

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

const (
	defaultProcesses = 8192
	// The keeper looks more often as a run nears its memory, supposing that it can take fastestGrowth bytes a second.
	shortestPause = 20 * time.Millisecond
	longestPause  = 200 * time.Millisecond
	fastestGrowth = 4 << 30
	// kcmpVM asks kcmp whether two processes have one address space.
	kcmpVM = 1
)

// DefaultLimits leave half of the machine's memory to the server and to other runs.
func DefaultLimits() Limits {
	var machine unix.Sysinfo_t
	_ = unix.Sysinfo(&machine) // It fails only for a bad address.
	//nolint:unconvert // The field is narrower on some processors.
	return Limits{Memory: uint64(machine.Totalram) * uint64(machine.Unit) / 2, Processes: defaultProcesses}
}

// applyLimits sets, for the program to inherit, what holds between two looks of the keeper.
func applyLimits(spec Spec) error {
	// The kernel stops a run a little past its limit, where the keeper can see that it has passed it.
	ceiling := spec.Limits.Processes + spec.Limits.Processes/8 + 16
	if !spec.User.Own { // The kernel counts all of a user's processes, those of other runs too.
		ceiling *= 4
	}
	var inherited unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NPROC, &inherited); err != nil {
		return err
	}
	ceiling = min(ceiling, inherited.Max)
	if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: ceiling, Max: ceiling}); err != nil {
		return err
	}
	// A machine that runs out of memory gives up a run before the server.
	return os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
}

// usage is what a run's processes take together.
type usage struct{ memory, processes uint64 }

// measure counts a page that processes share once for each of them, unless it is to be exact, which is slower.
// Pages of files do not count, since the kernel can take them back.
func measure(exact bool) usage {
	var used usage
	var mappedShared uint64
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == 1 {
			continue
		}
		status := readFigures(pid, "status")
		used.processes += status["Threads"]
		private := status["RssAnon"] + status["VmSwap"]
		shared := status["RssShmem"]
		if exact {
			if sharesMemory(pid, int(status["PPid"])) {
				continue
			}
			if shares := readFigures(pid, "smaps_rollup"); shares["Pss_Anon"] > 0 {
				private = shares["Pss_Anon"] + shares["SwapPss"]
				shared = shares["Pss_Shmem"]
			}
		}
		used.memory += private << 10
		mappedShared += shared << 10
	}
	var shm unix.Statfs_t
	_ = unix.Statfs(sharedMemory, &shm) // A machine without it has nothing there.
	// The two are mostly the same pages.
	used.memory += max(mappedShared, (shm.Blocks-shm.Bfree)*uint64(shm.Bsize))
	return used
}

// sharesMemory is true of a child between vfork and exec.
func sharesMemory(pid, parent int) bool {
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(pid), uintptr(parent), kcmpVM, 0, 0, 0)
	return errno == 0 && order == 0
}

// readFigures returns the numbers in a file of lines such as "RssAnon: 12 kB", and none if the process has gone.
func readFigures(pid int, name string) map[string]uint64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	figures := map[string]uint64{}
	for line := range strings.Lines(string(text)) {
		key, rest, _ := strings.Cut(line, ":")
		switch key {
		case "PPid", "Threads", "RssAnon", "RssShmem", "VmSwap", "Pss_Anon", "Pss_Shmem", "SwapPss":
			figures[key], _ = strconv.ParseUint(strings.Trim(rest, " \tkB\n"), 10, 64)
		}
	}
	return figures
}

// passedBy says which limit has been passed, if one has.
func (l Limits) passedBy(used usage) string {
	switch {
	case used.processes > l.Processes:
		return fmt.Sprintf("the run was ended for having more than %d processes and threads on the server; "+
			"use smaller waves, or ask for a higher --run-processes on the server", l.Processes)
	case used.memory > l.Memory:
		return fmt.Sprintf("the run was ended for using more than %s of memory on the server; "+
			"make it hold less, or ask for a higher --run-memory on the server", humanize.IBytes(l.Memory))
	}
	return ""
}

// pauseAfter keeps the looks to a tenth of one processor, however many processes there are.
func (l Limits) pauseAfter(used usage, took time.Duration) time.Duration {
	seconds := min(float64(l.Memory-used.memory)/fastestGrowth, longestPause.Seconds())
	return max(time.Duration(seconds*float64(time.Second)), shortestPause, min(10*took, time.Second))
}
