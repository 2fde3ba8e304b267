package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// proxySource is the address from which HAProxy calls the server.
const proxySource = "127.0.0.9"

// haproxyConfig ends TLS for browsers and passes on no name. Its second port passes TCP through.
const haproxyConfig = `
defaults
  timeout connect 1m
  timeout client 1m
  timeout server 1m
  source ` + proxySource + `
listen web
  mode http
  bind %[1]s ssl crt proxy.pem
  option forwardfor
  http-request set-header X-Forwarded-Proto https
  http-request set-header Host inner
  server muster %[3]s ssl verify none alpn http/1.1
listen through
  mode tcp
  bind %[2]s
  server muster %[3]s send-proxy-v2
`

// startHAProxy returns a transport that trusts it.
func (f *rolloutFleet) startHAProxy(web, through string) *http.Transport {
	f.t.Helper()
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	if err != nil {
		f.t.Fatal(err)
	}
	f.state.write("proxy.pem", certificateOf(lender)+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	f.state.write("haproxy.cfg", fmt.Sprintf(haproxyConfig, web, through, f.address))
	cmd := f.background(f.state.command(needProgram(f.t, "haproxy"), "-db", "-n", "100", "-f", "haproxy.cfg"), "haproxy.log")
	f.t.Cleanup(func() { killAndWait(cmd) })
	eventually(f.t, "HAProxy listens", func() bool {
		conn, err := net.Dial("tcp", through)
		return err == nil && conn.Close() == nil
	})
	return lender.Client().Transport.(*http.Transport)
}

func (f *rolloutFleet) startOIDCProvider(address, redirect string) *exec.Cmd {
	f.t.Helper()
	tools := os.Getenv("MUSTER_TEST_TOOLS")
	if _, err := os.Stat(filepath.Join(tools, "node_modules/oidc-provider")); err != nil {
		unavailable(f.t, "the test needs `npm install oidc-provider@8` in the directory that MUSTER_TEST_TOOLS names")
	}
	script, err := os.ReadFile("testdata/oidc/provider.mjs")
	if err != nil {
		f.t.Fatal(err)
	}
	f.state.write("provider.mjs", string(script))
	cmd := f.background(f.state.command(needProgram(f.t, "node"), "provider.mjs", tools, address, redirect), "oidc.log")
	f.t.Cleanup(func() { killAndWait(cmd) })
	eventually(f.t, "the provider listens", func() bool { return strings.Contains(f.state.read("oidc.log"), "listening") })
	return cmd
}

// surfer keeps cookies and follows redirects. It claims to be somebody else in every request.
type surfer struct {
	t      *testing.T
	client *http.Client
	origin string
}

func surfFrom(t *testing.T, ip, origin string, trusting *http.Transport) *surfer {
	transport := trusting.Clone()
	transport.DialContext = (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(ip)}}).DialContext
	t.Cleanup(transport.CloseIdleConnections)
	jar, _ := cookiejar.New(nil) // It has no way to fail.
	return &surfer{t: t, client: &http.Client{Transport: transport, Jar: jar}, origin: origin}
}

// visit posts the pairs if there are any, and returns the status and the page.
func (s *surfer) visit(address string, pairs ...string) string {
	s.t.Helper()
	form := url.Values{}
	method := http.MethodGet
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(s.t.Context(), method, address, strings.NewReader(form.Encode()))
	if err != nil {
		s.t.Fatal(err)
	}
	request.Header.Set("X-Forwarded-For", "192.0.2.66")
	if method == http.MethodPost {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		request.Header.Set("Origin", s.origin)
	}
	response, err := s.client.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("status %d\n%s", response.StatusCode, page)
}

// signInAs answers the provider's pages.
func (s *surfer) signInAs(name string) string {
	s.t.Helper()
	page := s.visit(s.origin + "/oidc/begin?next=/account")
	for _, prompt := range []string{"login", "consent"} {
		action := regexp.MustCompile(`action="(http[^"]+)"`).FindStringSubmatch(page)
		if action == nil {
			s.t.Fatalf("the provider shows no %s form: %s", prompt, page)
		}
		page = s.visit(action[1], "prompt", prompt, "login", name, "password", "any")
	}
	return page
}

// wantAudited looks for an entry with all these parts.
func (f *rolloutFleet) wantAudited(parts ...string) {
	f.t.Helper()
	trail := f.run(0, "muster", "audit", "--last", "100")
	for line := range strings.Lines(trail) {
		found := true
		for _, part := range parts {
			found = found && strings.Contains(line, part)
		}
		if found {
			return
		}
	}
	f.t.Errorf("no entry has %q in:\n%s", parts, trail)
}

func TestPeopleSignInThroughARealProxyAndARealProvider(t *testing.T) {
	t.Parallel()
	web, through, issuer := heldAddress(t), heldAddress(t), heldAddress(t)
	public := "https://" + web
	f := prepareRolloutFleet(t, map[string]string{"client.secret": "client-secret"})
	provider := f.startOIDCProvider(issuer, public+"/oidc/callback")
	f.flags = []string{
		"--public-url", public, "--trusted-proxy", proxySource, "--oidc-issuer", "http://" + issuer,
		"--oidc-client-id", "muster", "--oidc-client-secret-file", f.path("client.secret"),
		"--oidc-scope", "groups", "--oidc-role", "ops=operator",
	}
	f.open("")
	proxy := f.startHAProxy(web, through)

	// The provider's ID token is thin, so the address and the groups are those of userinfo.
	wantAll(t, surfFrom(t, "127.0.0.2", public, proxy).signInAs("ops-o'neill"), "status 200",
		"ops-o&#39;neill@example.com", "operator")
	f.wantAudited("user.sign-in", "127.0.0.2", "OpenID Connect")
	wantAll(t, surfFrom(t, "127.0.0.3", public, proxy).signInAs("sam"), "status 403", "none of your groups")
	f.wantAudited("user.sign-in-refused", "127.0.0.3", "sam@example.com", "none of your groups")
	killAndWait(provider)
	wantAll(t, surfFrom(t, "127.0.0.2", public, proxy).visit(public+"/oidc/begin"), "status 503", "could not be reached")

	// One visitor's guesses lock out no other behind the same proxy.
	f.addUser("ada", "admin")
	guesser := surfFrom(t, "127.0.0.4", public, proxy)
	for range 5 {
		wantAll(t, guesser.visit(public+"/sign-in", "name", "ada", "password", "a guess"), "status 401")
	}
	right := []string{"name", "ada", "password", consolePassword}
	wantAll(t, guesser.visit(public+"/sign-in", right...), "status 429")
	wantAll(t, surfFrom(t, "127.0.0.5", public, proxy).visit(public+"/sign-in", right...), "status 200")
	wantAll(t, surfFrom(t, "127.0.0.5", "https://elsewhere.example", proxy).visit(public+"/sign-in", right...), "status 403")

	// Past the proxy, or through its port for TCP, a visitor's own headers count for nothing.
	for ip, address := range map[string]string{"127.0.0.6": f.address, "127.0.0.7": through} {
		origin := "https://" + address
		wantAll(t, surfFrom(t, ip, origin, f.https()).visit(origin+"/sign-in", right...), "status 200")
		f.wantAudited("user.sign-in", "ada", ip)
	}
	f.run(0, "muster", "token", "create", "made-through", "--role", "viewer", "--server", through)
	f.wantAudited("made-through", "127.0.0.1")
	wantNone(t, f.run(0, "muster", "audit", "--last", "100"), "192.0.2.66", proxySource)
	wantAll(t, f.run(2, "muster", "server", "--trusted-proxy", "0.0.0.0/0"), "anybody")
}
