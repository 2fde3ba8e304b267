package agent

import (
	"testing"
	"time"
)

func TestASilentAddressIsSoonLeftForAnother(t *testing.T) {
	for _, c := range []struct{ addresses, failures, seconds int }{{1, 0, 60}, {3, 0, 10}, {3, 2, 10}, {3, 3, 20}, {3, 6, 40}, {3, 9, 60}, {2, 1000, 60}} {
		if got := patience(c.addresses, c.failures); got != time.Duration(c.seconds)*time.Second {
			t.Errorf("%d addresses after %d failures: %s, not %d s", c.addresses, c.failures, got, c.seconds)
		}
	}
}
