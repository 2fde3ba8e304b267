package gitsrc

import "testing"

func TestOnlyPlainAddressesAndRefsPass(t *testing.T) {
	for _, address := range []string{"https://example.com/a.git", "ssh://git@example.com:2222/a", "git@example.com:ops/a.git", "/srv/git/a b", "file:///srv/a"} {
		if err := Check(address, "release/1.2"); err != nil {
			t.Errorf("%s: %v", address, err)
		}
	}
	for _, address := range []string{
		"ext::sh -c id", "ext::id", "fd::3", "ext::https://example.com", "helper://x", "HTTPS://example.com", "--upload-pack=id", "-oProxyCommand=id:x", "example.com:-x",
		"ssh://-oProxyCommand=id/x", "ssh://-l@example.com/x", "https://ada:pw@example.com/a", "https://token@example.com/a", "relative/path", "https://example.com/\nx",
	} {
		if Check(address, "") == nil {
			t.Errorf("%q passed", address)
		}
	}
	for _, ref := range []string{"--upload-pack=id", "+main", "main:refs/heads/x", "a..b", "refs/*", "main\n", "HEAD^"} {
		if Check("/srv/a", ref) == nil {
			t.Errorf("the ref %q passed", ref)
		}
	}
}
