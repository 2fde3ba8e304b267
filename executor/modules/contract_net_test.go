package modules_test

const (
	sumOfA   = "87428fc522803d31065e7bce3cf03fe475096631e5e07bbd7a0fde60c4cf25c7"
	commitIn = `export GIT_AUTHOR_NAME=t GIT_AUTHOR_EMAIL=t@example.test GIT_COMMITTER_NAME=t GIT_COMMITTER_EMAIL=t@example.test
		commit() { echo $1 >o/v; git -C o add .; git -C o commit -qm $1; }; `
	someOrigin = commitIn + "git init -q -b main o; commit one; git -C o tag -am v1 v1; git -C o branch old; commit two; "
	someClone  = someOrigin + "git clone -q $PWD/o c; "
)

var netCases = []contractCase{
	{
		name:    "new",
		given:   "echo a >a",
		task:    `get_url "url": "file://@/a", "dest": "@/f", "mode": "0600", "checksum": "sha256:` + sumOfA + `"`,
		changes: "create file @/f",
		returns: `"checksum_src": "3f786850e387550fdab836ed7e6dc881de23001b"`,
		then:    "cmp a f; is f 600",
	},
	{
		name:    "matching, with no source",
		given:   "echo a >f",
		task:    `get_url "url": "file://@/a", "dest": "@/f", "mode": "0600", "sha256sum": "` + sumOfA + `"`,
		changes: "change mode from 0644 to 0600",
	},
	{
		name:    "into a directory",
		given:   "echo a >a; mkdir d; echo b >d/a; printf 'x\\r\\nSHA256 (a) = " + sumOfA + "\\r\\n' >sums",
		task:    `get_url "url": "file://@/a", "dest": "@/d", "checksum": "sha256:file://@/sums", "backup": true`,
		changes: "change the content of @/d/a",
		then:    "cmp a d/a; test -f d/a.*~",
	},
	{
		name:    "kept",
		given:   "echo a >a",
		task:    `uri "url": "file://@/a", "dest": "@/f", "return_content": true`,
		changes: "create file @/f",
		returns: `"status": 200, "content": "a\n", "path": "@/f"`,
		then:    "cmp a f",
	},
	{
		name:    "text in a file",
		given:   "echo port 81 >f",
		task:    `wait_for "path": "@/f", "search_regex": "^port (?P<n>\\d+)"`,
		returns: `"match_groups": ["81"], "match_groupdict": {"n": "81"}, "port": null`,
	},

	{
		name:    "clone",
		needs:   "git",
		given:   someOrigin,
		task:    `git "repo": "@/o", "dest": "@/c", "umask": "077"`,
		changes: "clone @/o into @/c",
		returns: `"before": null`,
		then:    `holds c/v 'two\n'; is c/v 600; git -C c rev-parse 'main@{upstream}'`,
	},
	{
		name:    "shallow, to another branch",
		needs:   "git",
		given:   someOrigin + "git clone -q --depth 1 file://$PWD/o c",
		task:    `git "repo": "file://@/o", "dest": "@/c", "version": "old", "depth": 1`,
		changes: "check out old in @/c",
		then:    `holds c/v 'one\n'`,
	},
	{
		name:    "a tag, archived",
		needs:   "git",
		given:   someClone,
		task:    `git "repo": "@/o", "dest": "@/c", "version": "v1", "archive": "@/a.tgz", "archive_prefix": "p/"`,
		changes: "check out v1 in @/c; create file @/a.tgz",
		then:    `holds c/v 'one\n'; tar tf a.tgz p/v`,
	},
	{
		name:    "forced onward",
		needs:   "git",
		given:   someClone + "commit three; echo mine >c/v",
		task:    `git "repo": "@/o", "dest": "@/c", "force": true`,
		changes: "discard the local changes in @/c; check out HEAD in @/c",
		then:    `holds c/v 'three\n'`,
	},
	{
		name:    "a pull request",
		needs:   "git",
		given:   someOrigin + "git -C o update-ref refs/pull/1/head v1^{}",
		task:    `git "repo": "@/o", "dest": "@/c", "version": "pr/1", "refspec": "+refs/pull/*/head:refs/remotes/pr/*"`,
		changes: "clone @/o into @/c",
		then:    `holds c/v 'one\n'`,
	},
	{
		name:    "moved",
		needs:   "git",
		given:   someClone + "mv o p",
		task:    `git "repo": "@/p", "dest": "@/c", "separate_git_dir": "@/g"`,
		changes: "move the repository to @/g; point the remote origin to @/p",
		returns: `"remote_url_changed": true`,
		then:    "test -f c/.git -a -f g/HEAD",
	},
	{
		name:    "bare",
		needs:   "git",
		given:   someOrigin + "git clone -q --bare $PWD/o c; commit three",
		task:    `git "repo": "@/o", "dest": "@/c", "bare": true`,
		changes: "fetch the branches and tags of @/o",
		then:    "git -C c show main:v | grep three",
	},
}
