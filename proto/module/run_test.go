package module

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

func commandGuard(script string) *executorv1.Guard {
	return &executorv1.Guard{Test: &executorv1.Guard_Command{Command: []byte(script)}}
}

func TestGuards(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "f"), []byte("\ufeffa=1\r\nb=2\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	exists := func(path string) *executorv1.Guard {
		return &executorv1.Guard{Test: &executorv1.Guard_Exists{Exists: []byte(path)}}
	}
	contains := func(path, pattern string) *executorv1.Guard {
		return &executorv1.Guard{
			Test: &executorv1.Guard_Contains{
				Contains: &executorv1.LineTest{Path: []byte(path), Pattern: []byte(pattern)},
			},
		}
	}
	change := New("change", func(context.Context, *Node, struct{}) (Plan, error) { return Change("change"), nil })
	for guard, answer := range map[*executorv1.Guard]bool{
		commandGuard("test -f f"): true, commandGuard("exit 1"): false, commandGuard("no-such-program"): false,
		exists("f*"): true, exists("g"): false,
		contains("f", "^a=1$"): true, contains("f", "^c"): false, contains("g", ""): false,
		{Test: &executorv1.Guard_Constant{Constant: true}}: true,
	} {
		guard.SkipWhen = true
		result := Run(t.Context(), change,
			&executorv1.Call{Guards: []*executorv1.Guard{guard}, GuardDirectory: []byte(dir)}, Services{})
		if result.GetFailed() || result.GetSkipped() != answer || result.GetChanged() == answer {
			t.Errorf("%v gave %v", guard, result)
		}
	}
}

func TestEndingACallKillsItsProcessGroup(t *testing.T) {
	for name, timeout := range map[string]uint64{"cancel": 0, "timeout": 700} {
		t.Run(name, func(t *testing.T) {
			// The pipe ends only when the grandchild that holds it is gone.
			path := filepath.Join(t.TempDir(), "pipe")
			if err := syscall.Mkfifo(path, 0o600); err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			gone := make(chan error, 1)
			go func() {
				pipe, err := os.Open(path)
				if timeout == 0 {
					cancel()
				}
				if err == nil {
					_, err = io.ReadAll(pipe)
					pipe.Close()
				}
				gone <- err
			}()
			call := &executorv1.Call{
				TimeoutMs: timeout,
				Guards:    []*executorv1.Guard{commandGuard("sleep 30 >'" + path + "' & wait")},
			}
			result := Run(ctx, Module{}, call, Services{})
			if !result.GetFailed() || result.GetTimedOut() != (timeout > 0) {
				t.Errorf("got %v", result)
			}
			select {
			case err := <-gone:
				if err != nil {
					t.Error(err)
				}
			case <-time.After(10 * time.Second):
				t.Error("the grandchild lives on")
			}
		})
	}
}
