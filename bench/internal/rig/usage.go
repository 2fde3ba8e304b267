package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

func numberAfter(text, label string) (number float64) {
	_, rest, _ := strings.Cut(text, label)
	_, _ = fmt.Sscan(rest, &number) // A missing figure is 0.
	return number
}

func PeakMegabytes(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return int(numberAfter(string(status), "VmHWM:") * 1024 / 1e6)
}

// stat returns the fields of a process from its state on, which is the third in proc(5).
func stat(pid int) []string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
}

// WorkerMegabytes is the peak of the largest child of the server.
func (r *Rig) WorkerMegabytes() (peak int) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range processes {
		pid, _ := strconv.Atoi(filepath.Base(path))
		if fields := stat(pid); len(fields) > 1 && fields[1] == strconv.Itoa(r.Server.Process.Pid) {
			peak = max(peak, PeakMegabytes(pid))
		}
	}
	return peak
}

// seconds returns the processor time of a process, and of its children that have ended.
func seconds(pid int) (own, children float64) {
	const utime, ticksPerSecond = 11, 100
	var ticks [4]float64
	for i, fields := 0, stat(pid); i < len(ticks) && utime+i < len(fields); i++ {
		ticks[i], _ = strconv.ParseFloat(fields[utime+i], 64)
	}
	return (ticks[0] + ticks[1]) / ticksPerSecond, (ticks[2] + ticks[3]) / ticksPerSecond
}

type CPUTimes struct{ Server, Workers, Executors float64 }

func (r *Rig) CPU() (times CPUTimes) {
	times.Server, times.Workers = seconds(r.Server.Process.Pid)
	for _, cmd := range r.Executors {
		own, _ := seconds(cmd.Process.Pid)
		times.Executors += own
	}
	return times
}
