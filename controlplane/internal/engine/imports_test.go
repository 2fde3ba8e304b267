package engine_test

import (
	"go/build"
	"slices"
	"testing"
)

func TestTheEngineHasNoWayToDoIOOfItsOwn(t *testing.T) {
	for _, dir := range []string{".", "task", "calls"} {
		found, err := build.ImportDir(dir, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{"os", "os/exec", "io", "io/fs", "net", "net/http", "syscall", "path/filepath"} {
			if slices.Contains(found.Imports, name) {
				t.Errorf("%s imports %s", found.Name, name)
			}
		}
	}
}
