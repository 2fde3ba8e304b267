package httpauth

import (
	"crypto/tls"
	"slices"
	"testing"
)

func TestNetrc(t *testing.T) {
	const text = "# machine b\r\nmachine a login machine password p\r\nmachine b\n login u\n password \"q\"\ndefault login d password e"
	for host, want := range map[string]string{"a": "machine p", "b": "u q", "c": "d e"} {
		if login, password := NetrcLogin(text, host); login+" "+password != want {
			t.Errorf("%s has %s %s, want %s", host, login, password, want)
		}
	}
}

func TestCipherNames(t *testing.T) {
	got, err := CipherSuites([]string{"ECDHE-RSA-AES128-GCM-SHA256:AES256-SHA", "ECDHE-ECDSA-CHACHA20-POLY1305"})
	want := []uint16{
		tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
		tls.TLS_RSA_WITH_AES_256_CBC_SHA,
		tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %x, %v", got, err)
	}
	if _, err := CipherSuites([]string{"HIGH"}); err == nil {
		t.Error("a class of suites was accepted")
	}
}
