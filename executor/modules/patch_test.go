package modules_test

import "testing"

// someSeries has two commits, of which the second needs the first. They are in p as git writes them, and in plain.
const someSeries = `mkdir a b c; seq 20 >a/f; echo old >"a/g h"
sed 10s/.*/ten/ a/f >b/f; echo made >b/new; echo newer >"b/g h"
sed 10s/.*/TEN/ a/f >c/f; echo more >c/new; echo newest >"c/g h"
for pair in "a b" "b c"; do git diff --no-index --no-prefix $pair || :; done >p
for pair in "a/f b/f" "b/f c/f"; do diff -c $pair || :; done >plain
cp -R a d; `

func TestASeriesOfPatchesIsAppliedOnceAndUndoneOnce(t *testing.T) {
	needPrograms(t, "patch git")
	for task, applied := range map[string]string{
		`patch "src": "@/p", "remote_src": true, "basedir": "@/d", "strip": 1`: "diff -r c d",
		`patch "src": "@/plain", "remote_src": true, "dest": "@/d/f"`:          "cmp c/f d/f",
	} {
		s := newSandbox(t, someSeries)
		for _, step := range [][2]string{{task, applied}, {task + `, "state": "absent"`, "diff -r a d"}} {
			before := s.snapshot()
			if !s.run(step[0], checkMode).GetChanged() {
				t.Errorf("%s predicts no change", step[0])
			}
			s.wantUntouched(before, "check mode")
			if !s.run(step[0]).GetChanged() || s.run(step[0]).GetChanged() {
				t.Errorf("%s must change once", step[0])
			}
			s.sh(step[1])
		}
	}
}

func TestASeriesThatHalfFitsChangesNothing(t *testing.T) {
	needPrograms(t, "patch git")
	s := newSandbox(t, someSeries+"sed -i 's/^-ten$/-other/' p")
	const task = `patch "src": "@/p", "remote_src": true, "basedir": "@/d", "strip": 1`
	before := s.snapshot()
	s.wantRefusal(task, "FAILED")
	s.wantUntouched(before, "the failure")
	if !s.try(task, checkMode).GetFailed() {
		t.Error("check mode must predict the failure")
	}
}

func TestAPatchThatFitsBothWaysIsNotSilentlyTakenAsApplied(t *testing.T) {
	needPrograms(t, "patch")
	s := newSandbox(t, "seq 20 >f; sed 10d f >wanted; diff -U0 f wanted >bare || :; diff -u f wanted >p || :")
	task := func(name string) string { return `patch "remote_src": true, "dest": "@/f", "src": "@/` + name + `"` }
	if warnings := s.run(task("bare")).GetWarnings(); len(warnings) != 1 {
		t.Errorf("without context the warnings are %q", warnings)
	}
	s.run(task("p"))
	if warnings := s.run(task("p")).GetWarnings(); len(warnings) != 0 {
		t.Errorf("with context the warnings are %q", warnings)
	}
}
