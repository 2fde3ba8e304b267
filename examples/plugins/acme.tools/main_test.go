package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/musterfleet/muster/plugins/sdk"
	"github.com/musterfleet/muster/plugins/sdk/sdktest"
)

func TestBannerNamesTheHost(t *testing.T) {
	host := sdktest.NewHost(t, sdktest.Vars{"inventory_hostname": "web1"},
		sdktest.Files{"motd.j2": "{{ inventory_hostname }}"})
	host.Run(sdk.NewAction("banner", banner), sdk.Args{"template": "motd.j2"})
	host.WantCall("copy", sdk.Args{"content": "web1", "dest": "/etc/motd"})
}

func TestPausedRemovesItsFlagWhenInterrupted(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	host := sdktest.NewHost(t)
	host.Handle("command", func(context.Context, sdk.Args) (sdk.Result, error) {
		interrupt()
		return sdk.Result{}, errors.New("killed")
	})
	if _, err := host.Try(ctx, pausedAction(), sdk.Args{"cmd": "./reindex"}); err == nil {
		t.Error("the task succeeded")
	}
	host.WantCall("file", sdk.Args{"path": "/run/maintenance", "state": "absent"})
}

func TestBannerConverges(t *testing.T) {
	host := sdktest.NewHost(t, sdktest.LocalExecutor(), sdktest.Files{"motd.j2": "hello"})
	args := sdk.Args{"template": "motd.j2", "dest": filepath.Join(host.Dir(), "motd")}
	first := host.Run(bannerAction(), args)
	second := host.Run(bannerAction(), args)
	if !first.Changed || second.Changed {
		t.Errorf("changed: %v, then %v", first.Changed, second.Changed)
	}
}

func TestStampPassesTheReleaseToItsModule(t *testing.T) {
	host := sdktest.NewHost(t, sdktest.Vars{"app_release": "2.1"}, sdktest.Files{"RELEASE": "2.0"},
		sdktest.With(stampModule()))
	path := filepath.Join(host.Dir(), "RELEASE")
	result := host.Run(stampAction(), sdk.Args{"path": path})
	if stamped, _ := os.ReadFile(path); string(stamped) != "2.1" || result.Text("previous") != "2.0" {
		t.Errorf("stamped %q, and returned %v", stamped, result.Values)
	}
}

func TestCredentialIsMasked(t *testing.T) {
	t.Setenv("ACME_DATABASE", "correct-horse")
	host := sdktest.NewHost(t)
	if _, err := host.Apply(credentialLookup(), []string{"database"}, nil); err != nil {
		t.Fatal(err)
	}
	if shown := host.Mask("password: correct-horse"); shown != "password: $REDACTED$" {
		t.Errorf("it shows as %q", shown)
	}
}
