package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// frontOfGalaxy starts a server that passes a request on to a Galaxy, unless intercept has answered it.
func frontOfGalaxy(t *testing.T, intercept func(http.ResponseWriter, *http.Request) bool) string {
	t.Helper()
	behind, err := url.Parse(startGalaxy(t))
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(behind)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(front.Close)
	return front.URL
}

func refuseWith(w http.ResponseWriter, status int) bool {
	w.Header().Set("Retry-After", "0")
	http.Error(w, "{}", status)
	return true
}

func galaxyServers(urls ...string) string {
	var names []string
	var sections strings.Builder
	for i, address := range urls {
		names = append(names, fmt.Sprint("s", i))
		fmt.Fprintf(&sections, "[galaxy_server.s%d]\nurl = %s\ntoken = %s\n", i, address, galaxyToken)
	}
	return "[galaxy]\nserver_list = " + strings.Join(names, ",") + "\n" + sections.String()
}

const oneOfEach = "roles: [acme.common]\ncollections: [acme.base]\n"

func TestGalaxyTriesAgain(t *testing.T) {
	t.Parallel()
	var requests, downloads atomic.Int32
	archive := roleArchive("direct", "")
	address := frontOfGalaxy(t, func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/direct.tar.gz" {
			w.Header().Set("Content-Length", fmt.Sprint(len(archive)))
			if downloads.Add(1) == 1 {
				_, _ = w.Write([]byte(archive[:len(archive)/2]))
			} else {
				_, _ = w.Write([]byte(archive))
			}
			return true
		}
		statuses := []int{0, 429, 500, 502, 503, 520}
		status := statuses[int(requests.Add(1))%len(statuses)]
		return status != 0 && refuseWith(w, status)
	})
	w := newWorkspace(t, map[string]string{"ansible.cfg": galaxyServers(address), "r.yml": oneOfEach})
	out := w.run(0, "muster", "galaxy", "install", "-r", "r.yml")
	wantAll(t, out, "429 Too Many Requests; trying again", "installed acme.common", "installed acme.base (2.0.0)")
	wantAll(t, w.run(0, "muster", "galaxy", "install", address+"/direct.tar.gz"), "trying again", "installed direct")
}

func TestGalaxyGoesPastAFailingServer(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	down := frontOfGalaxy(t, func(w http.ResponseWriter, _ *http.Request) bool {
		asked.Add(1)
		return refuseWith(w, http.StatusServiceUnavailable)
	})
	forbidding := frontOfGalaxy(t, func(w http.ResponseWriter, _ *http.Request) bool {
		return refuseWith(w, http.StatusForbidden)
	})
	// This one lists releases, and then cannot describe them.
	halting := frontOfGalaxy(t, func(w http.ResponseWriter, r *http.Request) bool {
		return (strings.HasSuffix(r.URL.Path, ".0/") || strings.Contains(r.URL.Path, "/roles/2/")) &&
			refuseWith(w, http.StatusBadRequest)
	})
	w := newWorkspace(t, map[string]string{
		"ansible.cfg": galaxyServers(down, forbidding, halting, startGalaxy(t)),
		"r.yml":       oneOfEach,
	})
	out := w.run(0, "muster", "galaxy", "install", "-r", "r.yml")
	wantAll(t, out, "installed acme.common", "installed acme.base (2.0.0)", "s0 was passed over for acme.base",
		"s1 was passed over for acme.common", "s2 was passed over for acme.base")
	if asked.Load() != 7 {
		t.Errorf("the server that is down was asked %d times, want 7", asked.Load())
	}
	out = w.run(1, "muster", "galaxy", "collection", "install", "acme.unheard")
	wantAll(t, out, "could not be looked up", "503 Service Unavailable, after 7 tries")
}

// hub wants access tokens from its /sso, as Automation Hub does.
type hub struct {
	sync.Mutex
	// uses is how many requests a token is good for, and seconds how long it says that it is.
	uses, seconds int
	issued, left  int
	refusals      int
}

const hubSecret = "hub-secret-70412"

func (h *hub) intercept(w http.ResponseWriter, r *http.Request) bool {
	h.Lock()
	defer h.Unlock()
	if r.URL.Path == "/sso" {
		got := r.PostFormValue
		account := got("grant_type") == "client_credentials" && got("client_id") == "robot" &&
			got("client_secret") == hubSecret && got("scope") == "api.console"
		offline := got("grant_type") == "refresh_token" && got("client_id") == "cloud-services" &&
			got("refresh_token") == hubSecret
		if !account && !offline {
			return refuseWith(w, http.StatusUnauthorized)
		}
		h.issued++
		h.left = h.uses
		_, _ = w.Write([]byte(toJSON(object{"access_token": fmt.Sprint("access-", h.issued), "expires_in": h.seconds})))
		return true
	}
	if r.Header.Get("Authorization") != fmt.Sprint("Bearer access-", h.issued) || h.left == 0 {
		h.refusals++
		return refuseWith(w, http.StatusUnauthorized)
	}
	h.left--
	r.Header.Set("Authorization", "Token "+galaxyToken)
	return false
}

func hubProject(t *testing.T, h *hub, credentials string) *workspace {
	t.Helper()
	address := frontOfGalaxy(t, h.intercept)
	return newWorkspace(t, map[string]string{"ansible.cfg": "[galaxy]\nserver_list = hub\n[galaxy_server.hub]\n" +
		"url = " + address + "/api/\nauth_url = " + address + "/sso\ntimeout = 90\n" + credentials})
}

// That ansible-galaxy gets in the same way shows that the test's hub asks for the real thing.
func TestGalaxySignsInToAutomationHub(t *testing.T) {
	t.Parallel()
	account := "client_id = robot\nclient_secret = " + hubSecret
	for name, credentials := range map[string]string{"service account": account, "offline token": "token = " + hubSecret} {
		t.Run(name, func(t *testing.T) {
			h := &hub{uses: 100, seconds: 900}
			wantNone(t, hubProject(t, h, credentials).run(0, "muster", "galaxy", "collection", "install", "acme.base"), "WARNING")
			if h.issued != 1 || h.refusals != 0 {
				t.Errorf("it signed in %d times, and was refused %d times", h.issued, h.refusals)
			}
		})
	}
	t.Run("ansible-galaxy", func(t *testing.T) {
		w := hubProject(t, &hub{uses: 100, seconds: 900}, account)
		w.run(0, needAnsible(t)+"/ansible-galaxy", "collection", "install", "acme.base")
	})
	t.Run("tokens that end early", func(t *testing.T) {
		hubProject(t, &hub{uses: 1, seconds: 900}, account).run(0, "muster", "galaxy", "collection", "install", "acme.web")
	})
	t.Run("wrong secret", func(t *testing.T) {
		out := hubProject(t, &hub{}, account+"9").run(1, "muster", "galaxy", "collection", "install", "acme.base")
		wantAll(t, out, "signing in failed for the server hub", "check its client_id and client_secret")
		wantNone(t, out, hubSecret)
	})
}

func TestGalaxyReadsTheSavedToken(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, map[string]string{
		"ansible.cfg": "[galaxy]\ntoken_path = saved\nserver = " + startGalaxy(t),
	})
	wantAll(t, w.run(1, "muster", "galaxy", "collection", "install", "acme.base"), "401")
	w.write("saved", "token: ["+galaxyToken)
	wantNone(t, w.run(1, "muster", "galaxy", "collection", "install", "acme.base"), galaxyToken)
	w.write("saved", "\ufefftoken: "+galaxyToken+"\r\n")
	w.run(0, "muster", "galaxy", "collection", "install", "acme.base")
}
