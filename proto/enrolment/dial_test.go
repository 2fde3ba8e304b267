package enrolment

import (
	"strings"
	"testing"
)

func TestServerAddress(t *testing.T) {
	for address, want := range map[string]string{
		"host": "host:7420", "host:1": "host:1", "https://host:1/": "host:1", "::1": "[::1]:7420", "[::1]": "[::1]:7420", "[::1]:1": "[::1]:1",
		"": "", ":1": "", "host:0": "", "host:x": "", "host:70000": "", "http://host": "", "host/path": "", "a b": "", "a:b:c": "",
	} {
		if got, err := ServerAddress(address); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q and %v, want %q", address, got, err, want)
		}
	}
}

func TestATokenNamesItsAuthority(t *testing.T) {
	authority := FingerprintOf([]byte("key"))
	token := JoinToken.New(authority)
	read, err := ReadToken("-", strings.NewReader("\ufeff"+token+"\r\n\r\n"))
	if got, _ := JoinToken.Authority(read); got != authority || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
	for _, bad := range []string{"", APIToken.New(authority), token[:40], token + ".x", token + "\nx"} {
		if _, err := JoinToken.Authority(bad); err == nil || bad != "" && strings.Contains(err.Error(), bad) {
			t.Errorf("%q: got %v", bad, err)
		}
	}
}

func FuzzServerAddress(f *testing.F) {
	for _, seed := range []string{"host", "[::1]:1", "https://a:2/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		if once, err := ServerAddress(address); err == nil {
			if twice, err := ServerAddress(once); twice != once {
				t.Errorf("%q became %q, and then %q: %v", address, once, twice, err)
			}
		}
	})
}
