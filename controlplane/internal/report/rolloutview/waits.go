package rolloutview

import (
	"fmt"
	"strings"
	"time"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Some lists the first of so many names, and counts the rest.
func Some(names []string, count int) string {
	const most = 20
	names = names[:min(len(names), most)]
	if count > len(names) {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), count-len(names))
	}
	return strings.Join(names, ", ")
}

// Wait is such as `"restart" on w1, w2, for 3m10s`.
func Wait(wait *apiv1.Wait, now time.Time) string {
	length := max(time.Second, now.Sub(wait.GetSince().AsTime()).Round(time.Second))
	text := fmt.Sprintf("%q on %s, for %s", wait.GetTask(), Some(wait.GetHosts(), int(wait.GetHostCount())), length)
	if wait.GetStalled() {
		text += " (stalled)"
	}
	return text
}

// Stall returns the longest wait that has stalled, or nil.
func Stall(r *apiv1.Rollout) *apiv1.Wait {
	for _, wait := range r.GetWaits() {
		if wait.GetStalled() {
			return wait
		}
	}
	return nil
}

// Freeze says who has frozen rollouts, and why.
func Freeze(freeze *apiv1.Freeze) string {
	return fmt.Sprintf("a freeze by %s: %s", freeze.GetSetBy(), freeze.GetReason())
}
