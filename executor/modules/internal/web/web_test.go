package web

import (
	"crypto/tls"
	"net/url"
	"slices"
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

func TestNetrc(t *testing.T) {
	const text = "# machine b\r\nmachine a login machine password p\r\nmachine b\n login u\n password \"q\"\ndefault login d password e"
	for host, want := range map[string]string{"a": "machine p", "b": "u q", "c": "d e"} {
		if login, password := netrcLogin(text, host); login+" "+password != want {
			t.Errorf("%s has %s %s, want %s", host, login, password, want)
		}
	}
}

func TestCipherNames(t *testing.T) {
	got, err := cipherSuites([]string{"ECDHE-RSA-AES128-GCM-SHA256:AES256-SHA", "ECDHE-ECDSA-CHACHA20-POLY1305"})
	want := []uint16{
		tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
		tls.TLS_RSA_WITH_AES_256_CBC_SHA,
		tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %x, %v", got, err)
	}
	if _, err := cipherSuites([]string{"HIGH"}); err == nil {
		t.Error("a class of suites was accepted")
	}
}

func TestRedact(t *testing.T) {
	if got := Redact("https://u:p@ss@h/a:b@c"); got != "https://u:********@h/a:b@c" {
		t.Error(got)
	}
}
