package accounts

import (
	"context"
	"errors"
	"os"
	osuser "os/user"
	"testing"

	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// The user swaps .ssh for a link after the module has looked at it, and before it writes.
func TestKeysAreWrittenWhereTheyWereRead(t *testing.T) {
	home, outside := t.TempDir(), t.TempDir()
	me, err := osuser.Current()
	if err := errors.Join(err, os.Mkdir(home+"/.ssh", 0o700)); err != nil {
		t.Fatal(err)
	}
	swapping := module.New("swapping", func(ctx context.Context, node *module.Node, _ struct{}) (module.Plan, error) {
		args := authorizedKeyArgs{User: me.Username, Key: "ssh-rsa AAAA", State: "present", Path: home + "/.ssh/keys"}
		plan, err := planAuthorizedKey(ctx, node, args)
		return plan, errors.Join(err, os.Rename(home+"/.ssh", home+"/moved"), os.Symlink(outside, home+"/.ssh"))
	})
	if result := module.Run(t.Context(), swapping, &executorv1.Call{}, module.Services{}); result.GetFailed() {
		t.Fatal(result)
	}
	if strays, _ := os.ReadDir(outside); len(strays) > 0 {
		t.Errorf("%v was written through the link", strays)
	}
	if text, err := os.ReadFile(home + "/moved/keys"); string(text) != "ssh-rsa AAAA \n" {
		t.Errorf("the directory that was read holds %q, %v", text, err)
	}
}
