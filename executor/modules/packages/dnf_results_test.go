package packages

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
)

func TestOnlyRootCommitsATransaction(t *testing.T) {
	if os.Geteuid() == 0 {
		const nobody = 65534
		if err := syscall.Seteuid(nobody); err != nil {
			t.Skipf("cannot leave root: %v", err)
		}
		defer func() {
			if err := syscall.Seteuid(0); err != nil {
				t.Fatal(err)
			}
		}()
	}
	plan := dnfTask{}.planTransaction(transaction{
		Added: []string{"web-1.0-1.noarch"},
		commit: func(context.Context) (runcmd.Result, error) {
			t.Error("the transaction was begun")
			return runcmd.Result{}, nil
		},
	})
	if err := module.Apply(t.Context(), plan); err == nil || !strings.Contains(err.Error(), "under the root user") {
		t.Errorf("the error is %v", err)
	}
}
