package run

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// A compiled project is a small heap that is dense with pointers, and rendering makes garbage quickly. At Go's
// default pace, going over that heap again and again takes a quarter of a run's processor time.
const (
	// spareHeap is the most garbage that may gather in a heap that is smaller than this.
	spareHeap = 96 << 20
	// These bound the garbage, in percent of what is live. The least is Go's default.
	leastGarbage, mostGarbage = 100, 300
)

// CollectLessOften slows the garbage collector for as long as the heap is small, unless GOGC sets its pace.
func CollectLessOften() {
	if os.Getenv("GOGC") == "" {
		paceCollector(struct{}{})
	}
}

// paceCollector runs again after each collection.
func paceCollector(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(garbagePercent(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), paceCollector, struct{}{})
}

func garbagePercent(live uint64) int {
	return int(min(max(100*spareHeap/max(live, 1), leastGarbage), mostGarbage))
}
