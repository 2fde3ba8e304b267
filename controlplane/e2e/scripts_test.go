package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestScripts runs each folder of cases under testdata.
func TestScripts(t *testing.T) {
	cases, err := filepath.Glob("testdata/*/*.txtar")
	if err != nil || len(cases) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	byFolder := map[string][]string{}
	for _, path := range cases {
		folder := filepath.Base(filepath.Dir(path))
		byFolder[folder] = append(byFolder[folder], path)
	}
	for folder, files := range byFolder {
		t.Run(folder, func(t *testing.T) {
			switch folder {
			case "bridge":
				needProgram(t, "python3")
			case "with-ansible":
				needProgram(t, "ansible")
			case "python":
				needCollections(t)
			}
			// The quick suite has run the others, and all of these come round within four days.
			if racing() && !slices.Contains([]string{"bridge", "with-ansible", "python"}, folder) {
				files = todaysShare(t, files, (len(files)+3)/4)
			}
			testscript.Run(t, testscript.Params{
				Files: files,
				Setup: func(env *testscript.Env) error { return setUpCase(env, binDir) },
			})
		})
	}
}

// setUpCase gives a case a home of its own, and the muster in bin.
func setUpCase(env *testscript.Env, bin string) error {
	home := filepath.Join(env.WorkDir, ".home")
	env.Setenv("PATH", bin+":"+env.Getenv("PATH"))
	env.Setenv("HOME", home)
	env.Setenv("LANG", "C.UTF-8")
	if racing() {
		env.Setenv("GORACE", raceOptions())
	}
	return os.Mkdir(home, 0o755)
}
