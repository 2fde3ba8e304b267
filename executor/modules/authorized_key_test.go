package modules_test

import "testing"

func TestKeyOptionsCountInAnyOrderThatMeansTheSame(t *testing.T) {
	for _, c := range []struct {
		had, wanted string
		changes     bool
	}{
		{`command="a, b",no-pty`, `no-pty,command=\"a, b\"`, false},
		{`command="a,b"`, `command=\"b,a\"`, true},
		{`pty,no-pty`, `no-pty,pty`, true},
		{`restrict,pty`, `pty,restrict`, true},
	} {
		s := newSandbox(t, `echo '`+c.had+` ssh-rsa AAAA' >f`)
		result := s.run(
			`authorized_key "user": "`+s.sh(
				"id -un")+`", "path": "@/f", "manage_dir": false, "key": "ssh-rsa AAAA", "key_options": "`+c.wanted+`"`,
			checkMode,
		)
		if result.GetChanged() != c.changes {
			t.Errorf("from %s to %s: changed is %v", c.had, c.wanted, result.GetChanged())
		}
		s.wantValues(result.values, `"key_options": "`+c.wanted+`", "comment": null, "path": "@/f", "mode": "0644"`)
	}
}
