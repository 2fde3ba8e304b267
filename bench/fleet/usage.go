package main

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

func peakMegabytes(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return int(numberAfter(string(status), "VmHWM:") * 1024 / 1e6)
}

// stat returns the fields of a process from its state on, which is the third in proc(5).
func stat(pid int) []string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
}

// workerMegabytes is the peak of the largest child of the server.
func (r *rig) workerMegabytes() (peak int) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range processes {
		pid, _ := strconv.Atoi(filepath.Base(path))
		if fields := stat(pid); len(fields) > 1 && fields[1] == strconv.Itoa(r.server.Process.Pid) {
			peak = max(peak, peakMegabytes(pid))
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

type cpuTimes struct{ server, workers, executors float64 }

func (r *rig) cpu() (times cpuTimes) {
	times.server, times.workers = seconds(r.server.Process.Pid)
	for _, cmd := range r.executors {
		own, _ := seconds(cmd.Process.Pid)
		times.executors += own
	}
	return times
}
