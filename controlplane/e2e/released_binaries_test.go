package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// releasedCommit is the last release, whose data and executors must go on working.
const releasedCommit = "7f3211ae440e759c69f56c2239c411ea8029f43c"

// releasedBinaries returns a directory with the programs of that commit, which it builds once and keeps.
func releasedBinaries(t *testing.T) string {
	t.Helper()
	heavy(t, "it builds the last release")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cache, err := os.UserCacheDir()
	check(err)
	bin := filepath.Join(cache, "muster", "released-"+releasedCommit)
	if isDirectory(bin) {
		return bin
	}

	source := newWorkspace(t, nil)
	archive := exec.Command(needProgram(t, "git"), "archive", "--output", source.path("source.tar"), releasedCommit)
	archive.Dir = repository
	if output, err := archive.CombinedOutput(); err != nil {
		unavailable(t, "the repository's history lacks the released commit: "+string(output))
	}
	source.run(0, "tar", "-xf", "source.tar")

	// The directory appears whole or not at all, since another round of the tests may be building it too.
	check(os.MkdirAll(filepath.Dir(bin), 0o755))
	building, err := os.MkdirTemp(filepath.Dir(bin), "building-")
	check(err)
	defer os.RemoveAll(building)
	check(buildPrograms(source.dir, building, releaseFlags))
	err = os.Rename(building, bin)
	if !isDirectory(bin) {
		check(err)
	}
	return bin
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
