package web

import (
	"net/url"
	"testing"
)

func TestCredentialsStayWithTheirOrigin(t *testing.T) {
	from, _ := url.Parse("http://a.test/x")
	for address, want := range map[string]bool{
		"http://A.test/y": true, "https://a.test/": true, "http://a.test:81/": false, "https://a.test:444/": false, "http://b.a.test/": false,
	} {
		if to, _ := url.Parse(address); sameOrigin(from, to) != want {
			t.Errorf("%s counts as the same origin: %t", address, !want)
		}
	}
	if secure, _ := url.Parse("https://a.test/x"); sameOrigin(secure, from) {
		t.Error("credentials would leave TLS")
	}
}

func TestRedact(t *testing.T) {
	if got := Redact("https://u:p@ss@h/a:b@c"); got != "https://u:********@h/a:b@c" {
		t.Error(got)
	}
}
