package modules_test

import (
	"strings"
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

var selinuxCases = []contractCase{
	{
		name:    "configured",
		root:    "sh",
		given:   `printf '# c\r\nSELINUX=permissive\r\nSELINUXTYPE=old\r\n' >config; mkdir -p /etc/selinux/own/policy`,
		task:    `selinux "state": "enforcing", "policy": "own", "configfile": "@/config"`,
		changes: "change the content of @/config",
		returns: `"reboot_required": true, "policy": "own"`,
		then:    `holds config '# c\nSELINUX=enforcing\nSELINUXTYPE=own\n'`,
	},
	{
		name:    "persistent",
		root:    "setsebool",
		guest:   true,
		task:    `seboolean "name": "allow_ptrace", "state": true, "persistent": true, "ignore_selinux_state": true`,
		changes: "turn allow_ptrace on for the next boot",
		then:    "grep allow_ptrace=1 /var/lib/selinux/default/active/booleans.local",
	},
	{
		name:    "rule",
		root:    "semanage",
		guest:   true,
		task:    `sefcontext "target": "/srv/own(/.*)?", "setype": "etc_t", "ignore_selinux_state": true`,
		changes: "label /srv/own(/.*)? as system_u:object_r:etc_t:s0",
		then:    "matchpathcon /srv/own/file | grep :etc_t:",
	},
	{
		name:    "a rule behind a substitute",
		root:    "semanage",
		guest:   true,
		given:   "semanage fcontext -a -t etc_t /srv/own; semanage fcontext -a -e /opt /srv/own",
		task:    `sefcontext "target": "/srv/own", "setype": "etc_t", "state": "absent", "ignore_selinux_state": true`,
		changes: "remove the rule for /srv/own",
		then:    "cd /etc/selinux/default/contexts/files; grep own file_contexts.subs; ! grep own file_contexts.local",
	},
}

const someKey = "ssh-keygen -q -t ed25519 -N '' -C old -f k; cp k.pub was; "

var securityCases = []contractCase{
	{
		name:    "tree",
		needs:   "getfacl",
		given:   "mkdir -p t/d out; touch t/d/f out/f; mkfifo t/pipe; ln -s ../out t/l; setfacl -m u:4321:rx t",
		task:    `acl "path": "@/t", "entry": "u:4321:rX", "recursive": true, "state": "present"`,
		changes: "give @/t and all beneath it the entry user:4321:rX",
		returns: `"msg": "user:4321:rX is present", "acl.1": "user:4321:r-x"`,
		then:    "getfacl t/d | grep 4321:r-x; getfacl t/d/f | grep 4321:r--; getfacl t/pipe | grep 4321; ! getfacl -R out | grep 4321",
	},
	{
		name:    "absent",
		needs:   "getfacl",
		given:   "mkdir d; setfacl -m d:g:4321:rwx d",
		task:    `acl "path": "@/d", "etype": "group", "entity": "4321", "default": true, "state": "absent"`,
		changes: "take the entry default:group:4321 from @/d",
		returns: `"acl": ["user::rwx", "group::r-x", "mask::r-x", "other::r-x"]`,
	},
	{
		name:    "new",
		needs:   "ssh-keygen",
		given:   "touch k",
		task:    `openssh_keypair "path": "@/k", "type": "ecdsa", "passphrase": "open sesame", "regenerate": "full_idempotence"`,
		changes: "generate the key @/k",
		returns: `"size": 256, "comment": ""`,
		then:    "is k 600; is k.pub 644; grep -F \"$(ssh-keygen -y -P 'open sesame' -f k)\" k.pub; ! ssh-keygen -y -P '' -f k",
	},
	{
		name:    "comment",
		needs:   "ssh-keygen",
		given:   someKey + "chmod 640 k",
		task:    `openssh_keypair "path": "@/k", "type": "ed25519", "comment": "new one"`,
		changes: "write the public key @/k.pub",
		then:    "is k 640; chmod 600 k; sed 's/old$/new one/' was | cmp - k.pub; ssh-keygen -y -f k | cmp - k.pub",
	},
	{
		name:    "a link is replaced",
		needs:   "ssh-keygen",
		given:   someKey + "rm k.pub; echo kept >other; ln -s other k.pub",
		task:    `openssh_keypair "path": "@/k", "type": "ed25519"`,
		changes: "write the public key @/k.pub",
		then:    `holds other 'kept\n'; grep -F "$(cat k.pub)" was`,
	},
	{
		name:    "absent",
		given:   "touch k.pub",
		task:    `openssh_keypair "path": "@/k", "state": "absent"`,
		changes: "remove file @/k.pub",
	},
	{
		name:    "raised",
		given:   `printf '\357\273\277joe soft nofile 10 # why\r\n\r\nann hard core 0' >f`,
		task:    `pam_limits "domain": "joe", "limit_type": "soft", "limit_item": "nofile", "value": 20, "use_max": true, "dest": "@/f"`,
		changes: "change the content of @/f",
		then:    `holds f 'joe\tsoft\tnofile\t20\t# why\n\nann hard core 0\n'`,
	},
	{
		name:    "-1 is no limit, except of nice",
		given:   "echo joe - nice -1 >f",
		task:    `pam_limits "domain": "joe", "limit_type": "-", "limit_item": "nice", "value": 5, "use_min": true, "dest": "@/f"`,
		returns: `"msg": "joe - nice -1\n"`,
	},
}

func TestAKeyIsNeverShownOrReplacedUnasked(t *testing.T) {
	needPrograms(t, "ssh-keygen")
	s := newSandbox(t, "ssh-keygen -q -t ed25519 -N 'open sesame' -f k")
	before := s.snapshot()
	s.wantRefusal(`openssh_keypair "path": "@/k", "type": "ed25519"`, "Unable to read the key")
	s.wantRefusal(`openssh_keypair "path": "@/k", "passphrase": "open sesame", "regenerate": "fail"`, "wrong type")
	s.run(`openssh_keypair "path": "@/k", "type": "ed25519", "passphrase": "open sesame"`, environment("DISPLAY=:99"))
	s.wantRefusal(`openssh_keypair "path": "@/k", "passphrase": "a\nb", "force": true`, "line break")
	s.wantUntouched(before, "a refusal")
	replaced := s.run(`openssh_keypair "path": "@/k", "type": "ed25519", "force": true`)
	if shown := value.Repr(replaced.values); len(replaced.GetDiffs()) > 0 || strings.Contains(shown, "PRIVATE") {
		t.Errorf("the result shows the key: %v %s", replaced.GetDiffs(), shown)
	}
	s.want("ssh-keygen -l -f k | cut -d' ' -f2", replaced.values.Text("fingerprint"))
}

func TestSecurityModulesRefuseBadInput(t *testing.T) {
	s := newSandbox(t, "touch f")
	before := s.snapshot()
	for task, message := range map[string]string{
		`pam_limits "domain": "a b", "limit_type": "-", "limit_item": "as", "value": 1, "dest": "@/f"`:                 "one word",
		`pam_limits "domain": "a", "limit_type": "-", "limit_item": "as", "value": "1k", "dest": "@/f"`:                "Value of '1k'",
		`pam_limits "domain": "a", "limit_type": "-", "limit_item": "as", "value": 1, "comment": "\nb", "dest": "@/f"`: "line break",
		`selinux "state": "disabled", "policy": "../x", "configfile": "@/f"`:                                           "without a slash",
		`seboolean "name": "../enforce", "state": false, "ignore_selinux_state": true`:                                 "without a slash",
		`sefcontext "target": "--deleteall", "state": "absent"`:                                                        "must not start with a dash",
		`ufw "rule": "allow", "port": "--force"`:                                                                       "must not start with a dash",
		`firewalld "state": "enabled", "offline": true`:                                                                "unless permanent",
		`dpkg_divert "path": "--help"`:                                                                                 "must be absolute",
	} {
		s.wantRefusal(task, message)
		s.wantUntouched(before, task)
	}
}
