package modules_test

import "testing"

// rewrites are the tasks that replace @/d/f with more than 64 KiB.
var rewrites = []string{
	`replace "path": "@/d/f", "regexp": "", "replace": "long long long"`,
	`blockinfile "path": "@/d/f", "block": "x"`,
	`assemble "src": "@/parts", "dest": "@/d/f"`,
	`ini_file "path": "@/d/f", "option": "a", "value": "b"`,
	`get_url "url": "file://@/parts/f", "dest": "@/d/f"`,
	`uri "url": "file://@/parts/f", "dest": "@/d/f"`,
	`unarchive "src": "@/a", "dest": "@/d"`,
}

const beforeRewrites = "mkdir d parts; seq 8000 >old; seq 30000 >parts/f; tar cf a -C parts f; "

func TestNoModuleLosesAFileToAFullDisk(t *testing.T) {
	if !inMountNamespace(t) {
		return
	}
	s := newSandbox(t, beforeRewrites)
	s.mount("tmpfs", "d", "tmpfs", 0, "size=64k")
	s.sh("cp old d/f")
	for _, task := range rewrites {
		if !s.try(task).GetFailed() {
			t.Errorf("%s did not fail", task)
		}
		s.want("cmp old d/f; ls -A d", "f")
	}
}

func TestNoModuleInstallsWhatValidateRejects(t *testing.T) {
	s := newSandbox(t, beforeRewrites+"cp old d/f")
	for _, task := range rewrites[:3] {
		s.wantValues(s.try(task+`, "backup": true, "validate": "cmp -s %s @/old"`).values, `"exit_status": 1`)
		s.want("cmp old d/f; ls -A d", "f")
	}
}
