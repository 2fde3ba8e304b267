package server

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Nearly all of a server's heap is its nodes' streams, which last. Go's usual pacing would let it double for garbage,
// and keep that room for ever.

const (
	memoryInterval = 5 * time.Second
	// garbageRoom is what the heap may grow by between collections, within the two percentages of what is live.
	garbageRoom                   = 192 << 20
	leastGCPercent, mostGCPercent = 20, 100
	// A server rests if it allocates less than restingBytes in an interval, beside a hundredth of what is live.
	restingBytes = 1 << 20
	// leastSpare is the least memory, beside an eighth of what is live, that is worth giving back.
	leastSpare = 16 << 20
)

type memoryUse struct {
	// live is what the last collection has left, held all that the heap takes now, and allocated the sum of all time.
	live, held, allocated uint64
}

func readMemoryUse() memoryUse {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/gc/heap/allocs:bytes"},
	}
	metrics.Read(samples)
	return memoryUse{
		live:      samples[0].Value.Uint64(),
		held:      samples[1].Value.Uint64() + samples[2].Value.Uint64(),
		allocated: samples[3].Value.Uint64(),
	}
}

func (u memoryUse) gcPercent() int {
	return int(min(mostGCPercent, max(leastGCPercent, 100*garbageRoom/max(1, u.live))))
}

func (u memoryUse) restsSince(before memoryUse) bool {
	return u.allocated-before.allocated < restingBytes+u.live/100
}

func (u memoryUse) hasSpare() bool { return u.held > u.live+u.live/8+leastSpare }

// tendMemory paces the collector, and gives back what a rollout or a returning fleet has needed once that is over.
func tendMemory(ctx context.Context) {
	last := readMemoryUse()
	// toCollect counts the collections that are due. Each halves the stacks that work has grown, so one is not enough.
	const collectionsAfterWork = 3
	toCollect := 0
	for ticks := time.Tick(memoryInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		use := readMemoryUse()
		debug.SetGCPercent(use.gcPercent())
		if !use.restsSince(last) {
			toCollect = collectionsAfterWork
		} else if toCollect > 0 || use.hasSpare() {
			toCollect = max(0, toCollect-1)
			debug.FreeOSMemory()
		}
		last = use
	}
}
