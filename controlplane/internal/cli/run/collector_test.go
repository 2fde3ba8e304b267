package run

import "testing"

func TestOnlyASmallHeapGathersMoreGarbage(t *testing.T) {
	for live, want := range map[uint64]int{0: 300, 8 << 20: 300, 48 << 20: 200, 96 << 20: 100, 8 << 30: 100} {
		if got := garbagePercent(live); got != want {
			t.Errorf("with %d bytes live, got %d%%, want %d%%", live, got, want)
		}
	}
}
