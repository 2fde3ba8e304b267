package modules_test

const (
	someUser = "groupadd one; groupadd two; useradd -m -u 4321 -G one -p '$6$old' own; "
	keyFile  = "/home/own/.ssh/authorized_keys"
)

var accountCases = []contractCase{
	{
		name:    "create",
		root:    "groupadd",
		task:    `group "name": "own", "gid": 4321`,
		changes: "create group own",
		returns: `"gid": 4321`,
	},
	{
		name:    "renumber",
		root:    "groupadd",
		given:   "groupadd -g 4320 own",
		task:    `group "name": "own", "gid": 4321`,
		changes: "change the gid of own from 4320 to 4321",
	},
	{
		name:    "remove",
		root:    "groupadd",
		given:   "groupadd own",
		task:    `group "name": "own", "state": "absent"`,
		changes: "remove group own",
	},
	{
		name:    "append to no groups, and expiry without a shadow line",
		root:    "useradd",
		given:   "useradd own; sed -i /^own:/d /etc/shadow",
		task:    `user "name": "own", "append": true, "create_home": false, "expires": -1`,
		changes: "change when own and its password expire",
		then:    "grep -q ^own: /etc/shadow",
	},
	{name: "root", task: `getent "database": "passwd", "key": "root"`},
	{name: "tolerated", task: `getent "database": "group", "key": "no-such-group", "fail_key": false`},

	{
		name:  "create",
		root:  "useradd ssh-keygen",
		given: "groupadd one",
		task: `user "name": "own", "uid": 4321, "groups": "one", "comment": "-Zoë", "password": "$6$new", "password_lock": true, "expires": 2000000000, "password_expire_max": 90,
			"generate_ssh_key": true, "ssh_key_type": "ed25519", "ssh_key_passphrase": "open sesame"`,
		changes: "create user own; set the password of own; change when own and its password expire; generate an SSH key for own",
		returns: `"uid": 4321, "home": "/home/own", "comment": "-Zoë", "password": "NOT_LOGGING_PASSWORD", "ssh_key_file": "/home/own/.ssh/id_ed25519"`,
		then:    `grep '^own:!$6$new:.*:90:7::23148:' /etc/shadow; id own | grep one; cd /home/own/.ssh; is id_ed25519 600; ssh-keygen -y -P 'open sesame' -f id_ed25519`,
	},
	{
		name:    "change",
		root:    "useradd",
		given:   someUser,
		task:    `user "name": "own", "groups": ["two"], "shell": "/bin/false", "home": "/home/new", "move_home": true, "password_lock": true`,
		changes: "change the home, shell of own; add own to group two; remove own from group one; lock the password of own",
		then:    "test -d /home/new -a ! -d /home/own",
	},
	{
		name:  "leave alone",
		root:  "useradd",
		given: someUser,
		task:  `user "name": "own", "groups": "", "append": true, "password": "$6$new", "update_password": "on_create", "expires": -1`,
	},
	{
		name:    "lost home",
		root:    "useradd",
		given:   someUser + "rm -r /home/own",
		task:    `user "name": "own"`,
		changes: "create home directory /home/own",
		then:    "test $(stat -c %u /home/own/.profile) = 4321",
	},
	{
		name:    "remove",
		root:    "useradd",
		given:   someUser,
		task:    `user "name": "own", "state": "absent", "remove": true`,
		changes: "remove user own",
		then:    "test ! -e /home/own",
	},

	{
		name:    "first",
		root:    "useradd",
		given:   someUser,
		task:    `authorized_key "user": "own", "key": "ssh-ed25519 AAAA a b\r\n\r\n# c", "key_options": "command=\"x, y\",no-pty"`,
		changes: "create file " + keyFile,
		then:    `is /home/own/.ssh 700; is ` + keyFile + ` 600; holds ` + keyFile + ` 'command="x, y",no-pty ssh-ed25519 AAAA a b\n'`,
	},
	{
		name:    "exclusive",
		root:    "useradd",
		given:   someUser + `mkdir -m 700 /home/own/.ssh; chown own: /home/own/.ssh; printf '# c\nssh-rsa BBBB\nno-pty ssh-rsa AAAA\n' >` + keyFile,
		task:    `authorized_key "user": "own", "key": "ssh-rsa AAAA x", "exclusive": true`,
		changes: "change the content of " + keyFile,
		then:    `holds ` + keyFile + ` '# c\nssh-rsa AAAA x\n'`,
	},
	{
		name:    "hashed",
		root:    "ssh-keygen",
		given:   `printf 'a ssh-rsa OLD\nb ssh-rsa OTHER\n' >f`,
		task:    `known_hosts "name": "a", "key": "a ssh-rsa NEW", "path": "@/f", "hash_host": true`,
		changes: "change the content of @/f",
		returns: `"key": "a ssh-rsa NEW", "hash_host": true, "state": "file", "mode": "0644"`,
		then:    "ssh-keygen -F a -f f | grep '^|1|.* NEW'; grep OTHER f; ! grep OLD f",
	},
	{
		name:    "forget",
		given:   `printf 'a,c ssh-rsa X\nb ssh-rsa Y\n' >f`,
		task:    `known_hosts "name": "a", "path": "@/f", "state": "absent"`,
		changes: "change the content of @/f",
		then:    `holds f 'b ssh-rsa Y\n'`,
	},
}
