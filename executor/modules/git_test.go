package modules_test

import "testing"

func TestGitKeepsLocalChanges(t *testing.T) {
	needPrograms(t, "git")
	s := newSandbox(t, someClone+"commit three; echo mine >c/v")
	s.wantValues(s.try(`git "repo": "@/o", "dest": "@/c"`).values,
		`"msg": "Local modifications exist in the destination: @/c (force=no)."`)
	s.want("cat c/v", "mine")
}

func TestGitFindsAShortCommit(t *testing.T) {
	needPrograms(t, "git")
	s := newSandbox(t, someOrigin)
	commit := s.sh("git -C o rev-parse old")
	task := `git "repo": "@/o", "dest": "@/c", "version": "` + commit[:9] + `"`
	s.wantValues(s.run(task).values, `"after": "`+commit+`"`)
	if s.run(task).GetChanged() {
		t.Error("the second run changed something")
	}
}

func TestGitSubmodules(t *testing.T) {
	needPrograms(t, "git")
	s := newSandbox(t,
		someOrigin+`git init -q -b main top; git -C top -c protocol.file.allow=always submodule -q add $PWD/o sub; git -C top commit -qm top; commit three`)
	local := environment("GIT_ALLOW_PROTOCOL=file")
	for _, c := range []struct{ options, want string }{{"", "two"}, {`, "track_submodules": true`, "three"}} {
		task := `git "repo": "@/top", "dest": "@/c"` + c.options
		if !s.run(task, local).GetChanged() || s.run(task, local).GetChanged() {
			t.Errorf("%s did not converge in one run", task)
		}
		s.want("cat c/sub/v", c.want)
	}
}

func TestGitChecksOutOnlyWhatIsSigned(t *testing.T) {
	needPrograms(t, "git gpg")
	s := newSandbox(t, someOrigin+`mkdir -m 700 g; export GNUPGHOME=$PWD/g; trap 'gpgconf --kill all' EXIT
		gpg -q --batch --passphrase '' --quick-gen-key 't <t@example.test>' ed25519; git -C o tag -sm signed signed`)
	key := s.sh("gpg --homedir g --with-colons -k 2>/dev/null | awk -F: '/^fpr/ {print $10}'")
	home := environment("GNUPGHOME=" + s.dir + "/g")
	const task = `git "repo": "@/o", "dest": "@/c", "verify_commit": true, `
	for _, refused := range []string{`"version": "main"`, `"version": "signed", "gpg_allowlist": "AB12"`} {
		if !s.try(task+refused, home).GetFailed() {
			t.Errorf("%s was accepted", refused)
		}
		s.sh("test ! -e c")
	}
	s.run(task+`"version": "signed", "gpg_allowlist": "`+key+`"`, home)
}
