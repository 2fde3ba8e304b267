package executor

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyShortCallsInTurnKeepToOneProcessor(t *testing.T) {
	for name, c := range map[string]struct {
		calls func(*oneProcessor)
		lifts bool
	}{
		"in turn":     {func(p *oneProcessor) { p.beginCall()(); p.beginCall()() }, false},
		"overlapping": {func(p *oneProcessor) { defer p.beginCall()(); p.beginCall()() }, true},
		"long":        {func(p *oneProcessor) { defer p.beginCall()(); time.Sleep(2 * longCall) }, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			lifted := make(chan struct{}, 1)
			c.calls(&oneProcessor{lift: func() { lifted <- struct{}{} }})
			time.Sleep(2 * longCall)
			if (len(lifted) > 0) != c.lifts {
				t.Errorf("%s: want %v", name, c.lifts)
			}
		})
	}
}
