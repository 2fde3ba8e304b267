package modules_test

import (
	"strings"
	"testing"
)

func TestFailuresChangeNothing(t *testing.T) {
	for _, c := range []struct{ task, returns string }{
		{`ping "data": "crash"`, `"msg": "boom"`},
		{`command "cmd": "no-such-program x"`, `"rc": 2, "msg": "Error executing command."`},
		{`command "cmd": " "`, `"msg": "no command given"`},
		{`command "cmd": "ls", "chdir": "@/f"`, `"rc": null, "msg": "Unable to change directory before execution."`},
		{`shell "cmd": "echo x; exit 3"`, `"rc": 3, "stdout": "x", "msg": "non-zero return code"`},
		{`shell "cmd": "kill -9 $$"`, `"rc": -9`},
		{`file "path": "@/f", "state": "directory"`, `"msg": "@/f already exists as a file", "state": "file"`},
		{`file "path": "@/d", "state": "file"`, `"msg": "file (@/d) is directory, cannot continue"`},
		{`file "path": "@/f", "recurse": true`, `"msg": "recurse option requires state to be 'directory'"`},
		{`file "path": "@/f", "src": "d", "state": "link"`, `"msg": "refusing to convert from file to symlink for @/f"`},
		{`file "path": "@/d", "src": "f", "state": "link", "force": true`, `"msg": "the directory @/d is not empty, refusing to convert it"`},
		{`file "path": "@/f", "src": "@/d/g", "state": "hard"`, `"msg": "Cannot link, file exists at destination"`},
		{`file "path": "", "state": "absent"`, `"msg": "path is empty; a variable in it may have no value"`},
		{`copy "content": "x", "dest": "@/d"`, `"msg": "can not use content with a dir as dest"`},
		{`copy "content": "x", "dest": "@/d/", "_original_basename": "../f"`, `"msg": "the name \"../f\" leads outside dest"`},
		{`copy "content": "x", "dest": "@/f", "validate": "false"`, `"msg": "validate must contain %s: false"`},
		{`copy "src": "@/d", "dest": "@/f", "remote_src": true`, ``},
		{`lineinfile "path": "@/d", "line": "a"`, `"msg": "Path @/d is a directory !", "rc": 256`},
		{`lineinfile "path": "@/f"`, `"msg": "line is required with state=present"`},
		{`lineinfile "path": "@/f", "line": "€", "encoding": "latin-1"`, `"msg": "@/f would hold a character that the encoding latin-1 lacks"`},
		{`slurp "src": "@/d"`, `"msg": "Source is a directory and must be a file: @/d"`},
		{`stat "path": "@/f/x"`, `"msg": "Not a directory"`},
		{`setup "gather_subset": "netwrok"`, `"msg": "Bad subset 'netwrok' given to gather_subset; did you mean \"network\"?"`},
	} {
		t.Run(c.task, func(t *testing.T) {
			s := newSandbox(t, "mkdir d; echo a >f; echo b >d/g")
			before := s.snapshot()
			result := s.try(c.task)
			if !result.GetFailed() {
				t.Fatal("it did not fail")
			}
			s.wantValues(result.values, c.returns)
			s.wantUntouched(before, "the failure")
		})
	}
}

func TestWhatAnEarlierTaskCouldHaveMade(t *testing.T) {
	for _, c := range []struct {
		task, assumption, then, message string
		checkModeGoesOn                 bool
	}{
		{`copy "content": "x", "dest": "@/d/f"`, "directory @/d", "create file @/d/f", "Destination directory @/d does not exist", true},
		{`copy "content": "x", "dest": "@/g", "owner": "no-one"`, "user no-one", "create file @/g", "chown failed: failed to look up user no-one", true},
		{`copy "src": "@/s", "dest": "@/g", "remote_src": true`, "file @/s", "copy @/s to @/g", "Source @/s not found", false},
		{`file "path": "@/f", "group": "no-one"`, "group no-one", "change group to no-one", "chgrp failed: failed to look up group no-one", false},
		{`file "path": "@/g", "mode": "0600"`, "file @/g", "set the attributes of @/g", "file (@/g) is absent, cannot continue", false},
		{`file "path": "@/d/f", "state": "touch"`, "directory @/d", "create file @/d/f", "Error, could not touch target.", true},
		{`file "path": "@/l", "state": "link", "src": "g"`, "file @/g", "create link @/l to g",
			"src file does not exist, use 'force=yes' if you really want to create the link: @/g", false},
		{`lineinfile "path": "@/g", "line": "a"`, "file @/g", "change the content of @/g", "Destination @/g does not exist !", false},
		{`command "cmd": "make", "chdir": "@/d"`, "directory @/d", "run make", "Unable to change directory before execution.", false},
		{`slurp "src": "@/g"`, "file @/g", "", "File not found: @/g", false},
	} {
		t.Run(c.task, func(t *testing.T) {
			s := newSandbox(t, "touch f")
			before := s.snapshot()
			noGetent := environment("PATH=" + s.dir)
			short := func(texts ...string) string { return strings.ReplaceAll(strings.Join(texts, "; "), s.dir, "@") }
			predicted := s.run(c.task, whyRun, noGetent)
			if short(predicted.GetAssumptions()...) != c.assumption || short(predicted.GetChanges()...) != c.then {
				t.Errorf("why-run assumed %q and predicted %q", predicted.GetAssumptions(), predicted.GetChanges())
			}
			if checked := s.try(c.task, checkMode, noGetent); checked.GetFailed() == c.checkModeGoesOn {
				t.Errorf("check mode gave %v", checked.Result)
			}
			if result := s.try(c.task, noGetent); !result.GetFailed() || short(result.values.Text("msg")) != c.message {
				t.Errorf("the run gave %v", result.Result)
			}
			s.wantUntouched(before, "something")
		})
	}
}
