package modules_test

const (
	someINI     = `printf 'top=1\n[a]\n;x = 0\ny = 1\ny = 2\n\n# about b\n[b]\nz=1\n' >f`
	someRelease = someTree + "; ln t/x t/h; mkdir out; touch -t 200102030405 t/x; "
	unpacked    = "diff -r t out/t; is out/t/x 700; test -L out/t/l"
)

var fileCases = []contractCase{
	{
		name:    "create",
		task:    `blockinfile "path": "@/d/f", "block": "a", "marker": "# {mark}", "create": true, "mode": "0600"`,
		changes: "create directory @/d; create file @/d/f",
		then:    `holds d/f '# BEGIN\na\n# END\n'; is d/f 600`,
	},
	{
		name:    "between blank lines",
		given:   `printf '\357\273\277a\r\nb\r\n' >f`,
		task:    `blockinfile "path": "@/f", "block": "x\r\n", "marker": "{mark}", "insertafter": "^a$", "prepend_newline": true, "append_newline": true`,
		changes: "change the content of @/f",
		returns: `"msg": "Block inserted"`,
		then:    `holds f '\357\273\277a\r\n\nBEGIN\nx\r\nEND\n\nb\r\n'`,
	},
	{
		name:    "after several lines",
		given:   `printf 'a\nb\nb\n' >f`,
		task:    `blockinfile "path": "@/f", "block": "x", "marker": "{mark}", "insertafter": "(?m)a\nb"`,
		changes: "change the content of @/f",
		then:    `holds f 'a\nb\nBEGIN\nx\nEND\nb\n'`,
	},
	{
		name:    "remove",
		given:   `printf 'a\nBEGIN\nx\nEND' >f`,
		task:    `blockinfile "path": "@/f", "marker": "{mark}", "state": "absent", "backup": true`,
		changes: "change the content of @/f",
		returns: `"msg": "Block removed"`,
		then:    `holds f 'a\n'; test -f f.*~`,
	},

	{
		name:    "in a stretch",
		given:   `printf 'x1\n[\nx2\nx3\n]\nx4\n' >f`,
		task:    `replace "path": "@/f", "regexp": "^x(\\d)$", "replace": "y\\1", "after": "\\[", "before": "]"`,
		changes: "change the content of @/f",
		returns: `"msg": "2 replacements made", "rc": 0`,
		then:    `holds f 'x1\n[\ny2\ny3\n]\nx4\n'`,
	},
	{
		name:    "the same again",
		given:   `printf 'a\r\n' >f`,
		task:    `replace "path": "@/f", "regexp": "^a$", "replace": "a"`,
		returns: `"msg": ""`,
	},

	{
		name:    "create",
		task:    `ini_file "path": "@/f", "section": "a", "option": "x", "value": 1`,
		changes: "create file @/f",
		returns: `"msg": "section and option added", "path": "@/f"`,
		then:    `holds f '\n[a]\nx = 1\n'`,
	},
	{
		name:    "uncomment",
		given:   someINI,
		task:    `ini_file "path": "@/f", "section": "a", "option": "x", "value": "5"`,
		changes: "change the content of @/f",
		returns: `"msg": "option changed"`,
		then:    `holds f 'top=1\n[a]\nx = 5\ny = 1\ny = 2\n\n# about b\n[b]\nz=1\n'`,
	},
	{
		name:    "several values",
		given:   someINI,
		task:    `ini_file "path": "@/f", "section": "a", "option": "y", "values": ["2", "3", "4"], "no_extra_spaces": true`,
		changes: "change the content of @/f",
		then:    `holds f 'top=1\n[a]\n;x = 0\ny=3\ny=2\ny=4\n\n# about b\n[b]\nz=1\n'`,
	},
	{
		name:    "spaces only",
		given:   someINI,
		task:    `ini_file "path": "@/f", "option": "top", "value": "1", "ignore_spaces": true`,
		returns: `"msg": "OK"`,
	},
	{
		name:    "remove a section",
		given:   someINI,
		task:    `ini_file "path": "@/f", "section": "a", "state": "absent"`,
		changes: "change the content of @/f",
		then:    `holds f 'top=1\n[b]\nz=1\n'`,
	},
	{
		name:    "one of two sections",
		given:   `printf '[p]\nk = 1\n[p]\nk = 2\n' >f`,
		task:    `ini_file "path": "@/f", "section": "p", "section_has_values": [{"option": "k", "value": "2"}], "option": "on", "allow_no_value": true`,
		changes: "change the content of @/f",
		then:    `holds f '[p]\nk = 1\n[p]\nk = 2\non\n'`,
	},

	{
		name:    "fragments",
		given:   "mkdir -p d/sub; printf a >d/1; echo b >d/2; echo c >d/.3",
		task:    `assemble "src": "@/d", "dest": "@/f", "delimiter": "#", "ignore_hidden": true`,
		changes: "create file @/f",
		then:    `holds f 'a\n#\nb\n'`,
	},
	{
		name:    "a piece",
		given:   "echo a >f",
		task:    `fetch "src": "@/f"`,
		returns: `"size": 2, "checksum": "3f786850e387550fdab836ed7e6dc881de23001b"`,
	},
	{
		name:    "through a loop",
		given:   someTree + "; ln -s .. t/s/up",
		task:    `find "paths": "@/t", "recurse": true, "follow": true, "contains": "y", "get_checksum": true`,
		returns: `"matched": 1, "files.0.path": "@/t/s/y", "files.0.checksum": "9063a9f0e032b6239403b719cbbba56ac4e4e45f"`,
	},
	{name: "by mode", given: someTree, task: `find "paths": "@/t,@/none", "mode": "u=x", "exact_mode": false`,
		returns: `"matched": 1, "examined": 3, "msg": "Not all paths examined, check warnings for details"`},

	{
		name:    "gzip",
		given:   someRelease + "tar czf a t",
		task:    `unarchive "src": "@/a", "dest": "@/out"`,
		changes: "unpack @/a into @/out",
		returns: `"handler": "TgzArchive"`,
		then:    unpacked + "; test out/t/h -ef out/t/x -a ! out/t/x -nt t/x",
	},
	{
		name:    "bzip2",
		needs:   "bzip2",
		given:   someRelease + "tar cjf a t",
		task:    `unarchive "src": "@/a", "dest": "@/out"`,
		changes: "unpack @/a into @/out",
		then:    unpacked,
	},
	{
		name:    "xz",
		needs:   "xz",
		given:   someRelease + "tar cJf a t",
		task:    `unarchive "src": "@/a", "dest": "@/out"`,
		changes: "unpack @/a into @/out",
		then:    unpacked,
	},
	{
		name:    "zstd from a URL",
		needs:   "zstd",
		given:   someRelease + "tar --zstd -cf a t",
		task:    `unarchive "src": "file://@/a", "dest": "@/out"`,
		changes: "unpack file://@/a into @/out",
		then:    unpacked,
	},
	{
		name:    "zip",
		needs:   "zip",
		given:   someRelease + "zip -qry a.zip t",
		task:    `unarchive "src": "@/a.zip", "dest": "@/out"`,
		changes: "unpack @/a.zip into @/out",
		then:    unpacked,
	},
	{
		name:    "renamed, with a mode",
		given:   someRelease + "tar cf a t/s/y t/x",
		task:    `unarchive "src": "@/a", "dest": "@/out", "mode": "go=", "list_files": true, "extra_opts": ["--strip-components", "1", "--transform=s,/\\(x\\)$,/\\1.&,"], "exclude": "s"`,
		changes: "unpack @/a into @/out",
		returns: `"files": ["x./x"]`,
		then:    "is out/x. 700; test ! -e out/s",
	},
	{
		name:    "same size and time",
		given:   someRelease + "tar cf a t; tar xf a -C out; echo z >out/t/x; touch -r t/x out/t/x",
		task:    `unarchive "src": "@/a", "dest": "@/out"`,
		changes: "unpack @/a into @/out",
		then:    unpacked + "; test out/t/h -ef out/t/x",
	},
	{
		name:    "a member twice",
		given:   someRelease + "tar cf a t; echo later >t/s/y; tar rf a t/s/y",
		task:    `unarchive "src": "@/a", "dest": "@/out"`,
		changes: "unpack @/a into @/out",
		then:    unpacked,
	},
	{
		name:  "a newer file",
		given: someRelease + "tar cf a t/x; mkdir out/t; echo mine >out/t/x",
		task:  `unarchive "src": "@/a", "dest": "@/out", "keep_newer": true`,
	},
	{
		name:    "through a link inside",
		given:   someRelease + "tar cf a t; mkdir out/real; ln -s $PWD/out/real out/t",
		task:    `unarchive "src": "@/a", "dest": "@/out"`,
		changes: "unpack @/a into @/out",
		then:    "test -L out/t -a -f out/real/x",
	},

	{
		name:         "no first line",
		task:         `script "content": "echo \"$1\" >f", "cmd": "'a b'", "chdir": "@"`,
		changes:      "run script 'a b'",
		then:         `holds f 'a b\n'`,
		changesAgain: "nothing proves it done",
	},
	{
		name:         "output as it is",
		task:         `raw "cmd": "echo a | cat", "executable": "/bin/sh"`,
		changes:      "run echo a | cat",
		returns:      `"stdout": "a\n"`,
		changesAgain: "nothing proves it done",
	},
}
