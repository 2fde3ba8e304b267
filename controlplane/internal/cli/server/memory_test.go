package server

import "testing"

func TestALargeHeapGetsLessRoomForGarbage(t *testing.T) {
	for live, want := range map[uint64]int{0: 100, 10 << 20: 100, 384 << 20: 50, 8 << 30: 20} {
		if got := (memoryUse{live: live}).gcPercent(); got != want {
			t.Errorf("with %d MiB live: %d%%, not %d%%", live>>20, got, want)
		}
	}
}

func TestTheKeepalivesOfALargeFleetCountAsRest(t *testing.T) {
	before := memoryUse{live: 1 << 30}
	if !(memoryUse{live: 1 << 30, allocated: 5 << 20}).restsSince(before) {
		t.Error("5 MiB in an interval counts as work")
	}
	if (memoryUse{live: 1 << 30, allocated: 100 << 20}).restsSince(before) {
		t.Error("100 MiB in an interval counts as rest")
	}
	if use := readMemoryUse(); use.held == 0 || use.allocated == 0 {
		t.Errorf("the runtime's figures were not read: %+v", use)
	}
}
