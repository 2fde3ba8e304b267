package modules_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/musterfleet/muster/executor/modules"
)

// contractCase is one use of a module.
type contractCase struct {
	name, given, task string
	// changes is what the first run does, joined by semicolons.
	changes string
	// returns is some of its return values.
	returns string
	// then is a script that must succeed afterwards.
	then string
	// restless says why a second run changes something too.
	restless string
}

const (
	modeIs   = `is() { test -n "$(find "$1" -prune -perm "$2")"; }; holds() { printf "$2" | cmp - "$1"; }; `
	someTree = "mkdir -p t/s/empty; echo x >t/x; echo y >t/s/y; chmod 700 t/x; ln -s x t/l"
)

var contractCases = []contractCase{
	{name: "echo", task: `ping "data": "marco"`, returns: `"ping": "marco"`},
	{name: "all facts", task: `setup "fact_path": "@"`},
	{name: "file", given: "echo a >f", task: `slurp "path": "@/f"`, returns: `"content": "YQo=", "source": "@/f"`},
	{name: "absent", task: `stat "path": "@/f"`, returns: `"stat": {"exists": false}`},
	{name: "file", given: "echo a >f; chmod 4750 f", task: `stat "path": "@/f"`,
		returns: `"stat.checksum": "3f786850e387550fdab836ed7e6dc881de23001b", "stat.mode": "4750", "stat.isuid": true, "stat.xgrp": true, "stat.roth": false`},
	{name: "link", given: "mkdir d; ln -s d l", task: `stat "path": "@/l"`,
		returns: `"stat.islnk": true, "stat.isdir": false, "stat.lnk_source": "@/d", "stat.lnk_target": "d", "stat.mimetype": "inode/symlink"`},
	{name: "file", task: `tempfile "path": "@", "suffix": ".x"`, changes: "create a temporary file in @",
		then: "is ansible.*.x 600", restless: "each run makes another"},
	{name: "directory", task: `tempfile "path": "@", "state": "directory", "prefix": "p"`, changes: "create a temporary directory in @",
		then: "is p* 700", restless: "each run makes another"},

	{name: "unguarded", task: `command "cmd": "echo 'a  b' > $NO_SUCH_NAME"`, changes: "run echo 'a  b' > $NO_SUCH_NAME",
		returns: `"stdout": "a  b > $NO_SUCH_NAME", "cmd": ["echo", "a  b", ">", "$NO_SUCH_NAME"], "rc": 0`, restless: "nothing proves it done"},
	{name: "creates", task: `command "argv": ["touch", "a b"], "chdir": "@", "creates": "a*", "warn": false`, changes: "run touch 'a b'", then: "test -f 'a b'"},
	{name: "removes", given: "touch f", task: `shell "cmd": "rm f; cat", "stdin": "in", "strip_empty_ends": false, "chdir": "@", "removes": "f"`,
		changes: "run rm f; cat", returns: `"stdout": "in\n"`},
	{name: "done already", task: `shell "cmd": "false", "creates": "@"`,
		returns: `"rc": 0, "stdout": "skipped, since @ exists", "msg": "Did not run command since '@' exists"`},

	{name: "directories", task: `file "path": "@/a/b/", "state": "directory", "mode": 488`,
		changes: "create directory @/a; create directory @/a/b", returns: `"state": "directory", "mode": "0750"`, then: "is a 750"},
	{name: "mode", given: "touch f", task: `file "path": "@/f", "mode": "go="`, changes: "change mode from 0644 to 0600", then: "is f 600"},
	{name: "mode through a link", given: "touch f; ln -s f l", task: `file "path": "@/l", "mode": "600"`, changes: "change mode from 0644 to 0600", then: "is f 600"},
	{name: "recursion with a loop", given: "mkdir -m 700 d; touch d/f; ln -s . d/l; ln -s no d/n", task: `file "path": "@/d", "recurse": true, "mode": "u=rwX,g=rX,o="`,
		changes: "change mode from 0700 to 0750; change mode from 0644 to 0640 on @/d/f", then: "is d/f 640"},
	{name: "remove a tree", given: someTree, task: `file "path": "@/t", "state": "absent"`, changes: "remove directory @/t", then: "test ! -e t"},
	{name: "remove a link", given: someTree + "; ln -s t l", task: `file "path": "@/l/", "state": "absent"`, changes: "remove link @/l", then: "test -f t/x -a ! -L l"},
	{name: "link", given: "touch f", task: `file "path": "@/l", "src": "f", "state": "link", "mode": "0600"`,
		changes: "create link @/l to f; change mode from 0644 to 0600", returns: `"dest": "@/l", "src": "f", "state": "link"`, then: "test l -ef f"},
	{name: "moved link", given: "mkdir a b; ln -s a l", task: `file "path": "@/l", "src": "b", "state": "link"`, changes: "point link @/l to b", then: "test l -ef b"},
	{name: "forced link", given: "mkdir l", task: `file "path": "@/l", "src": "no", "state": "link", "force": true`, changes: "create link @/l to no", then: "test -L l"},
	{name: "hard link", given: "touch f h", task: `file "path": "@/h", "src": "@/f", "state": "hard", "force": true`, changes: "create hard link @/h to @/f", then: "test h -ef f"},
	{name: "touch", given: "touch f", task: `file "path": "@/f", "state": "touch"`,
		changes: "set the modification time to now; set the access time to now", restless: "now is never the same"},
	{name: "touch once", task: `file "path": "@/f", "state": "touch", "mode": "g+w", "access_time": "preserve", "modification_time": "preserve"`,
		changes: "create file @/f", then: "is f 664"},
	{name: "fixed time", given: "touch f; touch -t 200102030405.06 r", task: `file "path": "@/f", "modification_time": "200102030405.06"`,
		changes: "set the modification time to 2001-02-03 04:05:06", then: "test ! f -nt r -a ! f -ot r"},

	{name: "new", task: `copy "content": "x", "dest": "@/f"`, changes: "create file @/f", then: "holds f x; is f 644",
		returns: `"checksum": "11f6ad8ec52a2984abaafd7c3b516503785c2072", "md5sum": "9dd4e461268c8034f5c8564e155c67a6", "size": 1`},
	{name: "empty", given: "echo x >f", task: `copy "content": "", "dest": "@/f"`, changes: "change the content of @/f", then: "test ! -s f"},
	{name: "same size, backed up", given: "printf a >f; chmod 640 f", task: `copy "content": "b", "dest": "@/f", "backup": true, "validate": "grep b %s"`,
		changes: "change the content of @/f", then: "holds f b; is f 640; holds f.*~ a; is f.*~ 640"},
	{name: "content and mode", given: "printf a >f", task: `copy "content": "bb", "dest": "@/f", "mode": "0600"`,
		changes: "change the content of @/f; change mode from 0644 to 0600", then: "is f 600"},
	{name: "mode only", given: "printf a >f", task: `copy "content": "a", "dest": "@/f", "mode": "0600"`, changes: "change mode from 0644 to 0600"},
	{name: "not forced", given: "printf a >f", task: `copy "content": "b", "dest": "@/f", "force": false, "mode": "0600"`, then: "holds f a; is f 644"},
	{name: "over a link", given: "printf a >f; ln -s f l", task: `copy "content": "b", "dest": "@/l"`, changes: "change the content of @/l", then: "holds f a; is l 644"},
	{name: "through a link", given: "printf a >f; ln -s f l", task: `copy "content": "b", "dest": "@/l", "follow": true`,
		changes: "change the content of @/f", then: "holds f b; test -L l"},
	{name: "into new directories", task: `copy "content": "a", "dest": "@/d/", "_original_basename": "s/f", "directory_mode": "0750"`,
		changes: "create directory @/d; create directory @/d/s; create file @/d/s/f", then: "is d/s 750"},
	{name: "on the node", given: someTree, task: `copy "src": "@/t/x", "dest": "@", "remote_src": true, "mode": "preserve"`, changes: "create file @/x", then: "is x 700"},
	{name: "a tree on the node", given: someTree + "; mkdir -p d/s/empty", task: `copy "src": "@/t/", "dest": "@/d", "remote_src": true`,
		changes: "create link @/d/l to x; create file @/d/s/y; create file @/d/x", then: "diff -r t d; is d/x 700; test -L d/l"},
	{name: "a new tree on the node", given: someTree, task: `copy "src": "@/t/s/empty", "dest": "@/d", "remote_src": true`,
		changes: "create directory @/d; create directory @/d/empty; give @/d/empty mode 0755", then: "is d/empty 755"},

	{name: "create", task: `lineinfile "path": "@/d/f", "line": "a", "create": true, "mode": "0600"`,
		changes: "create directory @/d; create file @/d/f", then: `holds d/f 'a\n'; is d/f 600; is d 755`},
	{name: "replace the last", given: `printf 'a=1\na=2\n\351' >f`, task: `lineinfile "path": "@/f", "regexp": "^a=", "line": "a=3"`,
		changes: "change the content of @/f", returns: `"msg": "line replaced"`, then: `holds f 'a=1\na=3\n\351'`},
	{name: "after an open end", given: `printf 'a\nb' >f`, task: `lineinfile "path": "@/f", "insertafter": "b", "line": "c"`,
		changes: "change the content of @/f", returns: `"msg": "line added"`, then: `holds f 'a\nb\nc\n'`},
	{name: "before the first", given: `printf 'b\nb\n' >f`, task: `lineinfile "path": "@/f", "insertbefore": "b", "firstmatch": true, "line": "a"`,
		changes: "change the content of @/f", then: `holds f 'a\nb\nb\n'`},
	{name: "references", given: `echo 'n 4 #x' >f`, task: `lineinfile "path": "@/f", "regexp": "^n \\d(?P<r>.*)$", "line": "n 8\\g<r>", "backrefs": true`,
		changes: "change the content of @/f", then: `holds f 'n 8 #x\n'`},
	{name: "remove from CRLF", given: `printf 'a\r\nb\r\na\r\n' >f`, task: `lineinfile "path": "@/f", "line": "a", "state": "absent"`,
		changes: "change the content of @/f", returns: `"found": 2, "msg": "2 line(s) removed"`, then: `holds f 'b\n'`},
	{name: "present in CRLF with a BOM", given: `printf '\357\273\277a\r\nb\r\n' >f`, task: `lineinfile "path": "@/f", "regexp": "^a$", "line": "a"`},
	{name: "latin-1", given: `printf '\351\n' >f`, task: `lineinfile "path": "@/f", "line": "ë", "encoding": "latin-1"`,
		changes: "change the content of @/f", then: `holds f '\351\n\353\n'`},
	{name: "cp1252 through a link", given: "touch f; ln -s f l", task: `lineinfile "path": "@/l", "line": "€", "encoding": "cp1252"`,
		changes: "change the content of @/f", then: `holds f '\200\n'; test -L l`},
}

// Why-run and check mode change nothing, why-run predicts the real run, and a second run has nothing to do.
func TestConvergenceContract(t *testing.T) {
	for _, c := range contractCases {
		name, _, _ := strings.Cut(c.task, " ")
		t.Run(name+"/"+c.name, func(t *testing.T) {
			s := newSandbox(t, c.given)
			before := s.snapshot()
			predicted := s.run(c.task, whyRun)
			s.wantUntouched(before, "why-run")
			checked := s.run(c.task, checkMode)
			s.wantUntouched(before, "check mode")

			applied := s.run(c.task)
			if got := strings.ReplaceAll(strings.Join(applied.GetChanges(), "; "), s.dir, "@"); got != c.changes {
				t.Errorf("the run did %q, want %q", got, c.changes)
			}
			if !slices.Equal(predicted.GetChanges(), applied.GetChanges()) || len(predicted.GetAssumptions()) > 0 {
				t.Errorf("why-run predicted %q assuming %q, and the run did %q", predicted.GetChanges(), predicted.GetAssumptions(), applied.GetChanges())
			}
			if !checked.GetSkipped() && checked.GetChanged() != applied.GetChanged() {
				t.Errorf("check mode said changed=%t", checked.GetChanged())
			}
			if !applied.GetChanged() {
				s.wantUntouched(before, "a run that reported no change")
			}
			s.wantValues(applied.values, c.returns)
			s.sh(modeIs + c.then)
			s.want("find . -name '.muster-*'", "")

			converged := s.snapshot()
			if again := s.run(c.task); again.GetChanged() != (c.restless != "") {
				t.Errorf("the second run did %q, and the case is restless because %q", again.GetChanges(), c.restless)
			}
			if c.restless == "" {
				s.wantUntouched(converged, "the second run")
			}
		})
	}
}

func TestEveryModuleJoinsTheContract(t *testing.T) {
	for _, m := range modules.All() {
		cases := slices.DeleteFunc(slices.Clone(contractCases), func(c contractCase) bool { return !strings.HasPrefix(c.task, m.Name+" ") })
		if len(cases) == 0 {
			t.Errorf("%s has no case in contractCases", m.Name)
		}
		if changes := slices.ContainsFunc(cases, func(c contractCase) bool { return c.changes != "" }); changes == m.Doc.ReadOnly {
			t.Errorf("%s has ReadOnly=%t, which its cases do not bear out", m.Name, m.Doc.ReadOnly)
		}
	}
}

func TestEveryModuleIsDocumented(t *testing.T) {
	for _, m := range modules.All() {
		if m.Doc.Summary == "" || !strings.Contains(m.Doc.Examples, m.Name+":") || len(m.Doc.Returns) == 0 {
			t.Errorf("%s lacks a summary, an example or its return values", m.Name)
		}
		for _, field := range m.Schema().Fields {
			if field.Doc == "" {
				t.Errorf("%s does not document %s", m.Name, field.Name)
			}
		}
	}
}
