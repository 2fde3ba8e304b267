package fleet

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/edits"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func (h *Hold) describe() string {
	return fmt.Sprintf("held by %s until %s: %s", h.By, h.Expires.UTC().Format(time.RFC3339), h.Reason)
}

// version is derived, since a hold also ends by itself.
func (h *Hold) version() string {
	if h == nil {
		return "none"
	}
	sum := sha256.Sum256([]byte(h.describe()))
	return hex.EncodeToString(sum[:6])
}

// checkHold refuses to replace or end a hold that the caller has not seen. A call need not name a version.
func (n Node) checkHold(seen, advice string) error {
	if seen == "" || n.Hold == nil || seen == n.Hold.version() {
		return nil
	}
	conflict := &apiv1.Conflict{Current: n.Hold.version(), Changes: []string{n.Hold.describe()}}
	return edits.Refuse(conflict, "node "+n.Name+" has been held since you read it", advice)
}

// traitChanges lists how the groups and labels differ, for the audit trail.
func traitChanges(before, after Node) (changes []string) {
	for _, group := range distinct(slices.Concat(before.Groups, after.Groups)) {
		if !slices.Contains(before.Groups, group) {
			changes = append(changes, "group "+group+" added")
		} else if !slices.Contains(after.Groups, group) {
			changes = append(changes, "group "+group+" removed")
		}
	}
	for _, name := range distinct(slices.AppendSeq(slices.Collect(maps.Keys(before.Labels)), maps.Keys(after.Labels))) {
		old, had := before.Labels[name]
		now, has := after.Labels[name]
		switch {
		case !had:
			changes = append(changes, fmt.Sprintf("label %s set to %q", name, now))
		case !has:
			changes = append(changes, fmt.Sprintf("label %s removed, which was %q", name, old))
		case old != now:
			changes = append(changes, fmt.Sprintf("label %s changed from %q to %q", name, old, now))
		}
	}
	return changes
}
