package executor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

func TestACallStartsInTheDirectoryThatNowHasTheName(t *testing.T) {
	home := filepath.Join(t.TempDir(), "home")
	if err := os.Mkdir(home, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Chdir(home)
	touch := module.New("touch", func(context.Context, *module.Node, struct{}) (module.Plan, error) {
		return module.Plan{}, os.WriteFile("made", nil, 0o600)
	})
	e := New([]module.Module{touch}, mask.NewSet())
	defer e.Close()
	e.directory = home

	if err := errors.Join(os.Rename(home, home+".old"), os.Mkdir(home, 0o700)); err != nil {
		t.Fatal(err)
	}
	e.run(t.Context(), &call{}, &executorv1.Call{Module: "touch"})
	if _, err := os.Stat(filepath.Join(home, "made")); err != nil {
		t.Errorf("the call ran elsewhere: %v", err)
	}
}
