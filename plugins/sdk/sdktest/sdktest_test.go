package sdktest

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/musterfleet/muster/plugins/sdk"
)

// witness takes the complaints that would fail a test.
type witness struct {
	testing.TB
	complaints []string
}

func (w *witness) Errorf(format string, args ...any) {
	w.complaints = append(w.complaints, fmt.Sprintf(format, args...))
}

func relaying(name string, args sdk.Args) sdk.Feature {
	return sdk.NewAction("relay", func(ctx context.Context, task *sdk.Task, _ struct{}) (sdk.Result, error) {
		return task.Run(ctx, name, args)
	})
}

func TestWantsComplainWithTheCallsThatWereMade(t *testing.T) {
	w := &witness{TB: t}
	host := NewHost(w)
	host.Answer("stat", sdk.Result{Values: sdk.Values{"stat": map[string]bool{"exists": true}}})
	result := host.Run(relaying("ansible.builtin.stat", sdk.Args{"path": "/a"}), nil)
	if result.Text("stat.exists") != "True" {
		t.Errorf("got %+v", result)
	}
	host.WantCall("stat", sdk.Args{"path": "/a"})
	host.WantNoCall("copy")
	if len(w.complaints) > 0 {
		t.Fatal(w.complaints)
	}
	host.WantCall("stat", sdk.Args{"path": "/b"})
	host.WantCall("stat", nil)
	host.WantNoCall("stat")
	if all := strings.Join(w.complaints, "\n"); strings.Count(all, "stat {'path': '/a'}") != 3 {
		t.Errorf("got %s", all)
	}
}

func TestTheLocalExecutorRunsAndChecksCalls(t *testing.T) {
	host := NewHost(t, LocalExecutor(), Files{"here/name": "found"})
	result := host.Run(relaying("command", sdk.Args{sdk.BareText: "cat name chdir=" + host.Dir() + "/here"}), nil)
	if result.Text("stdout") != "found" {
		t.Errorf("got %+v", result)
	}
	for name, want := range map[string]string{"stat": `did you mean "path"?`, "stta": `did you mean "stat"?`} {
		_, err := host.Try(t.Context(), relaying(name, sdk.Args{"pth": "/"}), nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
