package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

func numberAfter(text, label string) (number float64) {
	_, rest, _ := strings.Cut(text, label)
	_, _ = fmt.Sscan(rest, &number) // A missing figure is 0.
	return number
}

func megabytes(pid int, label string) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return int(numberAfter(string(status), label) * 1024 / 1e6)
}

func PeakMegabytes(pid int) int { return megabytes(pid, "VmHWM:") }

// ServerMegabytes adds up what the replicas have resident, now and at their peaks.
func (r *Rig) ServerMegabytes() (now, peak int) {
	for _, s := range r.servers {
		now += megabytes(s.process.Process.Pid, "VmRSS:")
		peak += PeakMegabytes(s.process.Process.Pid)
	}
	return now, peak
}

// stat returns the fields of a process from its state on, which is the third in proc(5).
func stat(pid int) []string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
}

// descendants lists the processes beneath one. A worker is the child of its sandbox's keeper.
func descendants(pid int) (all []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for word := range strings.FieldsSeq(string(children)) {
			child, _ := strconv.Atoi(word)
			all = append(append(all, child), descendants(child)...)
		}
	}
	return all
}

// WorkerUse is what the largest worker has taken.
type WorkerUse struct {
	Megabytes int
	Seconds   float64
}

// WatchWorkers looks at them until end is called, since the kernel tells nobody what a sandbox has used.
func (r *Rig) WatchWorkers() (end func() WorkerUse) {
	ctx, stop := context.WithCancel(r.ctx)
	result := make(chan WorkerUse, 1)
	go func() {
		var most WorkerUse
		var workers []int
		for look := 0; ctx.Err() == nil; look++ {
			if look%10 == 0 { // Listing them takes a share of the cores that are being measured.
				workers = r.workers()
			}
			for _, pid := range workers {
				most = WorkerUse{max(most.Megabytes, PeakMegabytes(pid)), max(most.Seconds, seconds(pid))}
			}
			time.Sleep(100 * time.Millisecond)
		}
		result <- most
	}()
	return func() WorkerUse {
		stop()
		return <-result
	}
}

func (r *Rig) workers() (all []int) {
	for _, s := range r.servers {
		all = append(all, descendants(s.process.Process.Pid)...)
	}
	return all
}

// seconds returns the processor time of a process.
func seconds(pid int) float64 {
	const utime, ticksPerSecond = 11, 100
	var ticks [2]float64
	for i, fields := 0, stat(pid); i < len(ticks) && utime+i < len(fields); i++ {
		ticks[i], _ = strconv.ParseFloat(fields[utime+i], 64)
	}
	return (ticks[0] + ticks[1]) / ticksPerSecond
}

type CPUTimes struct{ Server, Executors float64 }

func (r *Rig) CPU() (times CPUTimes) {
	for _, s := range r.servers {
		times.Server += seconds(s.process.Process.Pid)
	}
	for _, cmd := range r.Executors {
		times.Executors += seconds(cmd.Process.Pid)
	}
	return times
}
