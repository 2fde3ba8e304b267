package e2e

import (
	"os"
	"testing"
)

func TestFetchedFilesAreDownloadedByOperatorsAlone(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b", map[string]string{
		"site.yml": webPlay + noteTask("from-{{ inventory_hostname }}") + `
    - fetch: {src: "$OUT/{{ inventory_hostname }}", dest: "reports/{{ inventory_hostname }}.txt", flat: true}
`,
		"plain.yml": webPlay + noteTask("plain"),
	})
	id := f.start("site.yml", "--waves", "1")
	f.await(id, "succeeded")
	wantAll(t, f.rollout(0, "show", id), "2 files, 14 B", "muster rollout files "+id+" --to DIR")
	listed := f.rollout(0, "files", id)
	wantAll(t, listed, "reports/a.txt", "reports/b.txt")
	wantNone(t, listed, "site.yml")

	dir := f.state.path("downloaded")
	wantAll(t, f.rollout(1, "files", id, "--to", dir, f.as("vera", "viewer")), "needs the role operator")
	if _, err := os.Stat(dir); err == nil {
		t.Error("a refused download made its directory")
	}
	wantAll(t, f.rollout(0, "files", id, "--to", dir, f.as("olga", "operator")), "wrote 2 files")
	got := f.state.read("downloaded/reports/a.txt") + f.state.read("downloaded/reports/b.txt")
	if got != "from-a\nfrom-b\n" {
		t.Errorf("the files hold %q", got)
	}
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the directory is not private: %v, %v", info, err)
	}

	plain := f.start("plain.yml")
	f.await(plain, "succeeded")
	wantAll(t, f.rollout(0, "files", plain), "has kept no files")
}
