package bridge

import (
	"os"
	"os/exec"
	"path/filepath"
)

// Sites returns the directory of Python packages that holds the user's Ansible, if there is one. The collections that
// came with Ansible are there too.
func Sites() []string {
	if site := findInstallation().site; site != "" {
		return []string{site}
	}
	return nil
}

// findAnsible returns the first `ansible` on PATH that is not a link to muster.
func findAnsible() (string, error) {
	self, _ := os.Executable() // Without it, no link is passed over.
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path, err := exec.LookPath(filepath.Join(dir, "ansible"))
		if target, _ := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(path) && target != self {
			return path, nil
		}
	}
	return "", exec.ErrNotFound
}
