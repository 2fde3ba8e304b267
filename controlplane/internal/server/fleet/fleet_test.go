package fleet

import "testing"

func TestOnlyConnectedNodesKeepTheirSeats(t *testing.T) {
	f := &Fleet{seats: map[string]*seat{}}
	f.seat("connected").connection = &connection{}
	awaited := f.seat("gone").changed
	f.dropEmptySeats()
	if len(f.seats) != 1 || f.seats["connected"] == nil {
		t.Errorf("the seats are %v", f.seats)
	}
	select {
	case <-awaited:
	default:
		t.Error("a waiter was left on a seat that no stream will come to")
	}
}
