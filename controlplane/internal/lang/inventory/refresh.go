package inventory

import (
	"context"
	"slices"
)

// Refresh reads the sources again, and keeps what [Inventory.AddHost] and
// [Inventory.AddToGroup] did. A [Host] from before goes on as its successor.
func (inv *Inventory) Refresh(ctx context.Context) error {
	fresh, err := inv.loader.Load(ctx, inv.sources)
	if err != nil {
		return err
	}
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if dir := inv.playbookDir; dir != nil {
		if err := fresh.UsePlaybookDir(dir.path); err != nil {
			return err
		}
	}
	for _, change := range inv.changes {
		if err := change(fresh); err != nil {
			return err
		}
	}
	for _, h := range slices.Concat(inv.hostOrder, inv.implicit) {
		if successor := fresh.hosts[h.Name]; successor != nil {
			h.successor.Store(successor)
		} else if i := slices.Index(localNames, h.Name); h.implicit {
			h.successor.Store(fresh.implicit[i])
		}
	}
	for _, h := range slices.Concat(fresh.hostOrder, fresh.implicit) {
		h.inv = inv
		h.view.Store(nil)
	}
	inv.contents = fresh.contents
	inv.local.Store(fresh.local.Load())
	inv.invalidate()
	return nil
}
