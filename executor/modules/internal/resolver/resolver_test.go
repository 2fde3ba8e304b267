package resolver

import (
	"testing"
	"time"
)

func TestALookupWaitsOnlyAfterAChangeThatGoMayHaveMissed(t *testing.T) {
	var w watch
	start := time.Now()
	for _, step := range []struct {
		settings  string
		at, waits time.Duration
	}{
		{"first", 0, 0},
		{"first", time.Second, 0},
		{"second", 2 * time.Second, 4 * time.Second},
		{"second", 7 * time.Second, 0},
		{"third", time.Minute, 0},
	} {
		now := start.Add(step.at)
		waits := max(0, w.begin(step.settings, now).Sub(now))
		if waits != step.waits {
			t.Errorf("at %v it waits %v, want %v", step.at, waits, step.waits)
		}
		w.end(now.Add(waits))
	}
}
