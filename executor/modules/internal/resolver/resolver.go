// Package resolver keeps a task from finding a name by settings that an earlier task has replaced. Go looks at
// /etc/hosts and its kin only every few seconds, and cannot be told to look again.
package resolver

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/musterfleet/muster/proto/filestamp"
)

// memory is how long Go goes by the files that it has read.
const memory = 5 * time.Second

// process is global because what Go has read is.
var process watch

// watch follows what Go's resolver may have read.
type watch struct {
	mu sync.Mutex
	// settings describes the files at the last lookup, and used is when that ended.
	settings string
	used     time.Time
	// outdated is until when Go may go by files that have changed.
	outdated time.Time
}

// Begin returns once a lookup of host would go by the node's present settings. It waits only if they have changed
// within seconds of another lookup. The caller calls end after its last lookup.
func Begin(ctx context.Context, host string) (end func(), err error) {
	if _, err := netip.ParseAddr(host); err == nil {
		return func() {}, nil
	}
	wait := time.Until(process.begin(describeSettings(), time.Now()))
	select {
	case <-time.After(wait):
		return func() { process.end(time.Now()) }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// begin returns the time from which a lookup is sure to go by settings.
func (w *watch) begin(settings string, now time.Time) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	if settings != w.settings {
		w.outdated = w.used.Add(memory)
	}
	w.settings = settings
	w.used = now
	return w.outdated
}

func (w *watch) end(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.used = now
}

func describeSettings() (settings string) {
	for _, path := range []string{"/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf"} {
		if stamp, err := filestamp.Of(path); err == nil {
			settings += fmt.Sprintln(path, stamp)
		}
	}
	return settings
}
