package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func shown(t *testing.T, width int, lasting time.Duration) string {
	var out strings.Builder
	synctest.Test(t, func(*testing.T) {
		display := &Display{Out: &out, Width: width, Clean: strings.NewReplacer("hunter2", "***").Replace}
		step := display.Begin("Cloning %s", "hunter2")
		step.Detail("%d files so far", 7)
		time.Sleep(lasting)
		step.End()
	})
	return out.String()
}

func TestALogGetsPlainLinesNowAndThen(t *testing.T) {
	want := "Cloning ***\nCloning *** (15s): 7 files so far\n"
	if got := shown(t, 0, 20*time.Second); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestATerminalGetsOneLineThatFitsAndIsErased(t *testing.T) {
	want := eraseLine + "Cloning ***" + eraseLine + "Cloning *** (0s): 7 files" + eraseLine
	if got := shown(t, 26, 150*time.Millisecond); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
