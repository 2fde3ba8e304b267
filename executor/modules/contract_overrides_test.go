package modules_test

import "testing"

// somePatch changes the first and the last of twenty lines, in two hunks.
const somePatch = "seq 20 >f; sed -e 1s/.*/first/ -e 20s/.*/last/ f >wanted; diff -u f wanted >p || :; "

// overrideCases are for the modules that put local changes over what packages ship.
var overrideCases = []contractCase{
	{
		name:    "applied",
		needs:   "patch",
		given:   somePatch,
		task:    `patch "src": "@/p", "remote_src": true, "dest": "@/f", "backup": true`,
		changes: "apply p to @/f",
		then:    "cmp f wanted; seq 20 | cmp - f.~1~",
	},
	{
		name:    "undone",
		needs:   "patch",
		given:   "mkdir d; echo new >d/f",
		task:    `patch "src": "p", "basedir": "@/d", "strip": 1, "state": "absent", "content": "*** a/f\n--- b/f\n***************\n*** 1 ****\n! old\n--- 1 ----\n! new\n"`,
		changes: "undo p in @/d",
		then:    `holds d/f 'old\n'`,
	},
	{
		name:    "renamed",
		root:    "dpkg-divert",
		given:   "echo shipped >f; echo stale >f.distrib",
		task:    `dpkg_divert "path": "@/f", "rename": true, "force": true`,
		changes: "divert @/f to @/f.distrib",
		returns: `"diversion.holder": "LOCAL"`,
		then:    `test ! -e f; holds f.distrib 'shipped\n'; dpkg-divert --truename $PWD/f | grep distrib`,
	},
	{
		name:    "moved",
		root:    "dpkg-divert",
		given:   "echo shipped >f; dpkg-divert --local --rename --add $PWD/f",
		task:    `dpkg_divert "path": "@/f", "divert": "@/g", "holder": "own"`,
		changes: "divert @/f to @/g for own instead",
		then:    `holds g 'shipped\n'; dpkg-divert --listpackage $PWD/f | grep own`,
	},
}

func TestAPatchThatHalfFitsChangesNothing(t *testing.T) {
	needPrograms(t, "patch")
	s := newSandbox(t, somePatch+"sed -i 20s/.*/other/ f")
	before := s.snapshot()
	s.wantRefusal(`patch "src": "@/p", "remote_src": true, "dest": "@/f"`, "Hunk #2 FAILED")
	s.wantUntouched(before, "the failure")
}

func TestADiversionOutlastsAFailedChange(t *testing.T) {
	if movedToRoot(t, "dpkg-divert") {
		return
	}
	s := newSandbox(t, "for name in f g; do dpkg-divert --local --no-rename --add $PWD/$name; done")
	s.wantRefusal(`dpkg_divert "path": "@/f", "divert": "@/g.distrib"`, "clashes")
	s.want("dpkg-divert --truename $PWD/f", s.dir+"/f.distrib")
}
