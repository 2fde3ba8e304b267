package proxy

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
)

var proxies = Trusted{netip.MustParsePrefix("10.0.0.0/24"), netip.MustParsePrefix("fd00::1/128")}

// seen returns the address and the host that a handler is shown, or else the reply.
func seen(method, peer string, headers ...string) string {
	r := httptest.NewRequest(method, "https://inner/page?a=b", nil)
	r.RemoteAddr = peer
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	var shown string
	proxies.Handler("https://outer:8443", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		shown = netip.MustParseAddrPort(r.RemoteAddr).Addr().String() + " " + r.Host
	})).ServeHTTP(w, r)
	if shown == "" {
		return fmt.Sprint(w.Code, " ", w.Header().Get("Location"))
	}
	return shown
}

func TestOnlyATrustedProxyIsBelieved(t *testing.T) {
	const from, host, scheme = "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"
	for i, c := range [][2]string{
		{seen("GET", "192.0.2.9:1", from, "10.0.0.1", host, "other", scheme, "http"), "192.0.2.9 inner"},
		{seen("GET", "10.0.0.1:1"), "10.0.0.1 inner"},
		{seen("GET", "10.0.0.1:1", from, "192.0.2.1, 192.0.2.2:4711", from, "10.0.0.2", host, "a, b"), "192.0.2.2 a"},
		{seen("GET", "[fd00::1]:1", from, "[2001:db8::7]:80", scheme, "https"), "2001:db8::7 inner"},
		{seen("GET", "[::ffff:10.0.0.1]:1", from, "192.0.2.1, unknown"), "10.0.0.1 inner"},
		{seen("POST", "10.0.0.1:1", host, "outer", "Origin", "https://outer:8443"), "10.0.0.1 outer:8443"},
		{seen("POST", "10.0.0.1:1", "Origin", "https://elsewhere"), "10.0.0.1 inner"},
		{seen("GET", "10.0.0.1:1", scheme, "http", host, "other"), "307 https://outer:8443/page?a=b"},
		{seen("POST", "10.0.0.1:1", scheme, "http"), "403 "},
	} {
		if c[0] != c[1] {
			t.Errorf("case %d: got %q, want %q", i, c[0], c[1])
		}
	}
}

func TestProxiesAreAddressesOrNetworksButNotEverybody(t *testing.T) {
	trusted, err := Parse([]string{"192.0.2.1", "::ffff:192.0.2.2", "fd00::/8"})
	if err != nil || !trusted.Has("192.0.2.2:80") || !trusted.Has("fd12::1") || trusted.Has("192.0.2.3") {
		t.Errorf("got %v and %v", trusted, err)
	}
	for _, text := range []string{"", "proxy.example.com", "10.0.0.1:80", "0.0.0.0/0", "::/0"} {
		if _, err := Parse([]string{text}); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func checkClaim(t *testing.T, claim string) {
	t.Helper()
	if got := seen("GET", "10.0.0.1:1", "X-Forwarded-For", claim+", 192.0.2.1"); got != "192.0.2.1 inner" {
		t.Errorf("a visitor who claims %q is %s", claim, got)
	}
}

func TestNothingThatAVisitorClaimsCounts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"10.0.0.1", "192.0.2.7", "fd00::1", ",", " ", "[", "]", ":80", `"`, "%x"}
	for range 1000 {
		var claim strings.Builder
		for range random.IntN(8) {
			claim.WriteString(parts[random.IntN(len(parts))])
		}
		checkClaim(t, claim.String())
	}
}

func FuzzForwardedFor(f *testing.F) {
	f.Add("10.0.0.1, [::1]:80")
	f.Fuzz(checkClaim)
}
