package calls

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

func TestItemsAreSentBeforeAnyIsAnsweredAndTakenInOrder(t *testing.T) {
	const items = 5
	var allSent sync.WaitGroup
	allSent.Add(items)
	after := make([]string, items)
	var taken []int
	Pipeline[int]{
		Window: items,
		Run: func(item int, slot *Slot) int {
			call := &executorv1.Call{Id: fmt.Sprint(item)}
			sent := slot.queue(call, true, transport.Target{Kind: transport.SSH})
			after[item] = call.GetAfter()
			sent()
			allSent.Done()
			allSent.Wait()
			return item
		},
		Take: func(item int) bool {
			taken = append(taken, item)
			return true
		},
	}.Do(0, items)
	if !slices.Equal(taken, []int{0, 1, 2, 3, 4}) || !slices.Equal(after, []string{"", "0", "1", "2", "3"}) {
		t.Errorf("they were taken as %v, and sent after %q", taken, after)
	}
}
