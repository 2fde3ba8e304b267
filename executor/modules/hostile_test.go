package modules_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/musterfleet/muster/executor/modules"
	"github.com/musterfleet/muster/proto/module"
)

// hostileTree has a directory that its owner can swap for a link to the outside, where the same names lie.
const hostileTree = `mkdir -p tree/sub outside src/sub
for n in $(seq 40); do echo in >tree/sub/f$n; echo out >outside/f$n; echo new >src/sub/f$n; done
chmod 600 outside/*; chmod 700 outside; tar cf src.tar -C src sub`

// meddle calls act over and over until the test calls stop.
func meddle(act func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			act()
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// runRegardless runs a task that may fail.
func (s *sandbox) runRegardless(task string) {
	call := s.call(task)
	for _, m := range modules.All() {
		if m.Name == call.GetModule() {
			module.Run(s.Context(), m, call, s.services)
		}
	}
}

func TestASwappedDirectoryLeadsNowhere(t *testing.T) {
	need(t, os.Geteuid() == 0, "root, to make a link that belongs to somebody else")
	for _, task := range []string{
		`file "path": "@/tree", "recurse": true, "follow": false, "mode": "%[1]s", "owner": "%[2]d"`,
		`file "path": "@/tree", "recurse": true, "mode": "%[1]s", "group": "%[2]d", "modification_time": "now"`,
		`copy "src": "@/src/", "dest": "@/tree", "remote_src": true, "mode": "%[1]s", "group": "%[2]d"`,
		`unarchive "src": "@/src.tar", "dest": "@/tree", "remote_src": true, "mode": "%[1]s", "group": "%[2]d"`,
	} {
		name, _, _ := strings.Cut(task, " ")
		t.Run(name, func(t *testing.T) {
			s := newSandbox(t, hostileTree+"; ln -s ../outside link; chown -h 4000 link")
			const listOutside = "stat -c '%n %a %u %g %Y' outside outside/*; cat outside/*"
			before := s.sh(listOutside)
			sub, link, aside := s.dir+"/tree/sub", s.dir+"/link", s.dir+"/aside"
			stop := meddle(func() { // A step fails when the module has made or removed something meanwhile.
				_ = os.Rename(sub, aside)
				_ = os.Rename(link, sub)
				_ = os.Rename(sub, link)
				_ = os.Rename(aside, sub)
			})
			for round := range 60 {
				s.runRegardless(fmt.Sprintf(task, []string{"0755", "0775"}[round%2], 4001+round%2))
			}
			stop()
			s.want(listOutside, before)
		})
	}
}

func TestRecursionOutlivesFilesThatVanish(t *testing.T) {
	s := newSandbox(t, hostileTree)
	stop := meddle(func() {
		dir := filepath.Join(s.dir, "tree/sub/passing")
		_ = os.Mkdir(dir, 0o700) // These only stir the tree.
		_ = os.WriteFile(dir+"/file", nil, 0o600)
		_ = os.RemoveAll(dir)
	})
	defer stop()
	for round := range 60 {
		s.run(fmt.Sprintf(`file "path": "@/tree", "recurse": true, "mode": "07%d5"`, 5+round%2*2))
	}
	stop()
	s.want("find tree -name 'f[0-9]*' ! -perm 775", "")
}

func TestRecursionFollowsOnlyLinksThatLendNoRights(t *testing.T) {
	need(t, os.Geteuid() == 0, "root, to make a link that belongs to somebody else")
	s := newSandbox(t, `mkdir tree; touch secret own named; chmod 600 secret own named; chown 4000 own
		for n in secret own named; do ln -s ../$n tree/$n; done; chown -h 4000 tree/secret tree/own`)
	const task = `file "path": "@/tree", "recurse": true, "mode": "u=rwX,go=rX", "owner": "0"`
	warnings := s.run(task).GetWarnings()
	if len(warnings) != 1 || !strings.Contains(warnings[0], "tree/secret") {
		t.Errorf("the warnings are %q", warnings)
	}
	if s.run(task).GetChanged() {
		t.Error("the second run changed something")
	}
	s.want("stat -c %a secret own named", "600\n644\n644")
}

func TestRecursionReachesMoreFilesThanItLists(t *testing.T) {
	s := newSandbox(t, "mkdir tree; cd tree; seq 5000 | xargs touch")
	result := s.run(`file "path": "@/tree", "recurse": true, "mode": "0700"`)
	if listed := len(result.GetChanges()); listed != 100 {
		t.Errorf("it listed %d changes", listed)
	}
	s.want("find tree ! -perm 700", "")
}

func TestACopiedTreeRunsNothingWithItsNewOwnersRights(t *testing.T) {
	need(t, os.Geteuid() == 0, "root, to give files away")
	s := newSandbox(t, "mkdir src; echo x >src/tool; chmod 6755 src/tool")
	for dest, c := range map[string]struct{ owner, mode string }{
		"kept":  {`"owner": "0"`, "6755"},
		"owner": {`"owner": "4321"`, "755"},
		"group": {`"group": "4321"`, "755"},
	} {
		task := `copy "src": "@/src/", "remote_src": true, "dest": "@/` + dest + `", ` + c.owner
		s.run(task)
		if s.run(task).GetChanged() {
			t.Errorf("%s changes again", task)
		}
		s.want("stat -c %a "+dest+"/tool", c.mode)
	}
}
