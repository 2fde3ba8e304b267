package gitsrc

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const goodToken = `token \5e5e`

// forge serves one repository over HTTPS, to the user deploy.
type forge struct {
	t        *testing.T
	dir, git string
}

func newForge(t *testing.T) *forge {
	if testing.Short() {
		t.Skip("not with -short: it needs git")
	}
	program, err := exec.LookPath("git")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("git is not installed")
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("no_proxy", "*")
	return &forge{t: t, dir: t.TempDir(), git: program}
}

func (f *forge) commit(script string) string {
	cmd := exec.Command("sh", "-ec", "git init -q -b main; "+script+
		"; git -c user.name=test -c user.email=test@example.com commit -qm change; git rev-parse HEAD")
	cmd.Dir = f.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	output, err := cmd.Output()
	if err != nil {
		f.t.Fatal(err)
	}
	return strings.TrimSpace(string(output))
}

func (f *forge) write(path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		f.t.Fatal(err)
	}
}

// serve has git trust the new server.
func (f *forge) serve(handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	f.t.Cleanup(server.Close)
	authority := filepath.Join(f.t.TempDir(), "authority.crt")
	f.write(authority, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	f.t.Setenv("GIT_SSL_CAINFO", authority)
	return server.URL
}

func admit(w http.ResponseWriter, r *http.Request) bool {
	user, token, _ := r.BasicAuth()
	if user == "deploy" && token == goodToken {
		return true
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
	http.Error(w, "who is "+token, http.StatusUnauthorized)
	return false
}

// ServeHTTP redirects /open at once, and /private after the login, to the repository at the origin in the path.
func (f *forge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	parts := strings.SplitN(r.URL.Path, "/", 4)
	if parts[1] != "open" && !admit(w, r) {
		return
	}
	if parts[1] == "open" || parts[1] == "private" {
		host := strings.Replace(parts[2], "here", r.Host, 1)
		http.Redirect(w, r, "https://"+host+"/.git/"+parts[3]+"?"+r.URL.RawQuery, http.StatusMovedPermanently)
		return
	}
	backend := &cgi.Handler{
		Path:   f.git,
		Args:   []string{"http-backend"},
		Env:    []string{"GIT_PROJECT_ROOT=" + f.dir, "GIT_HTTP_EXPORT_ALL=1"},
		Stderr: io.Discard,
	}
	backend.ServeHTTP(w, r)
}

func (f *forge) wantFile(s Source, commit, content string) {
	f.t.Helper()
	archive, got, err := s.Fetch(f.t.Context())
	into := f.t.TempDir()
	if err == nil {
		err = snapshot.Unpack(bytes.NewReader(archive), into)
	}
	if text, _ := os.ReadFile(filepath.Join(into, "file")); err != nil || got != commit || string(text) != content {
		f.t.Errorf("%s %q: got %s %q and %v", s.Address, s.Ref, got, text, err)
	}
}

func (f *forge) wantRefused(s Source, want string) {
	f.t.Helper()
	_, _, err := s.Fetch(f.t.Context())
	words := fmt.Sprint(err)
	if !strings.Contains(words, want) || strings.Contains(words, "wrong-6f6f") || strings.Contains(words, "muster-git-") {
		f.t.Errorf("%s %q: want an error with %q, got %v", s.Address, s.Ref, want, err)
	}
}

var token = &apiv1.Credential{Name: "forge", Kind: "git_token", User: "deploy", Secret: goodToken}

func TestFetchingOverHTTPSWithAToken(t *testing.T) {
	f := newForge(t)
	first := f.commit("echo first >file; git add .")
	second := f.commit("git tag v1; echo second >file; git add .")
	origin := f.serve(f.ServeHTTP)
	at := func(ref string) Source { return Source{Address: origin + "/.git", Ref: ref, Credential: token} }
	for _, ref := range []string{"", "main", second[:7]} {
		f.wantFile(at(ref), second, "second\n")
	}
	for _, ref := range []string{"v1", first, first[:7]} {
		f.wantFile(at(ref), first, "first\n")
	}
	f.wantRefused(at("missing"), "has no branch, tag or commit called missing")
	f.wantRefused(at("abcdef12"), "has no branch, tag or commit called abcdef12")
	f.wantRefused(at(strings.Repeat("1", 40)), "has no branch, tag or commit called 1111")
	wrong := &apiv1.Credential{Name: "old", Kind: "git_token", Secret: "wrong-6f6f"}
	f.wantRefused(Source{Address: origin + "/.git", Credential: wrong}, "the host refused the credential old")
	f.wantRefused(Source{Address: origin + "/.git"}, "give the project a credential of the kind git_token")
	f.wantRefused(Source{Address: origin + "/other.git", Credential: token}, "there is no repository at https://")
	f.wantRefused(Source{Address: f.dir + "/other"}, "there is no git repository at "+f.dir+"/other on the server")

	f.commit(`printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 9\n' 1 >app.jar; git add .`)
	f.wantRefused(at(""), "app.jar is kept in Git LFS")
	f.commit("git update-index --add --cacheinfo 160000," + first + ",roles/web")
	f.wantRefused(at(""), "roles/web is a submodule")

	t.Setenv("GIT_SSL_CAINFO", os.DevNull)
	f.wantRefused(at(""), "certificate is not trusted")
}

func TestATagCannotStandInForABranch(t *testing.T) {
	f := newForge(t)
	first := f.commit("echo first >file; git add .")
	second := f.commit(`git branch next; git -c user.name=test -c user.email=test@example.com tag -am next next HEAD
		git tag main; echo second >file; git add .`)
	origin := f.serve(f.ServeHTTP)
	at := func(ref string) Source { return Source{Address: origin + "/.git", Ref: ref, Credential: token} }
	f.wantRefused(at("main"), "both a branch and a tag called main")
	f.wantRefused(at("next"), "both a branch and a tag called next")
	f.wantFile(at(""), second, "second\n")
	f.wantFile(at("refs/heads/main"), second, "second\n")
	f.wantFile(at("refs/tags/main"), first, "first\n")
}

func TestARedirectIsFollowedAndTheTokenStaysWithItsHost(t *testing.T) {
	f := newForge(t)
	commit := f.commit("echo moved >file; git add .")
	origin := f.serve(f.ServeHTTP)
	elsewhere := f.serve(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("the token was sent to another host, for %s", r.URL)
		}
		admit(w, r)
	})
	for _, when := range []string{"/open/", "/private/"} {
		f.wantFile(Source{Address: origin + when + "here", Credential: token}, commit, "moved\n")
		away := Source{Address: origin + when + strings.TrimPrefix(elsewhere, "https://"), Credential: token}
		f.wantRefused(away, "has moved to "+elsewhere)
	}
}

func TestAConfinedSourceGetsNothingOfTheServersUser(t *testing.T) {
	f := newForge(t)
	commit := f.commit("echo private >file; git add .")
	origin := f.serve(f.ServeHTTP)
	for _, address := range []string{f.dir, "file://" + f.dir} {
		f.wantFile(Source{Address: address}, commit, "private\n")
		f.wantRefused(Source{Address: address, Confined: true}, "cannot be read from the server's own files")
	}
	for name, text := range map[string]string{
		".netrc":     fmt.Sprintf("machine 127.0.0.1 login deploy password %q\n", goodToken),
		".gitconfig": fmt.Sprintf("[url %q]\ninsteadOf = %s/.git\n", f.dir, origin),
	} {
		t.Setenv("HOME", t.TempDir())
		f.write(filepath.Join(os.Getenv("HOME"), name), text)
		f.wantFile(Source{Address: origin + "/.git"}, commit, "private\n")
		f.wantRefused(Source{Address: origin + "/.git", Confined: true}, "the repository is private")
	}
	f.wantFile(Source{Address: origin + "/.git", Credential: token, Confined: true}, commit, "private\n")
}

// OpenSSH takes the user's home from the system, so no test can lay keys there. It can say what it would use.
func TestAConfinedLoginOffersNoKeyOfTheServersUser(t *testing.T) {
	if _, err := exec.LookPath("ssh"); testing.Short() || err != nil && os.Getenv("CI") != "true" {
		t.Skip("not with -short, nor without ssh")
	}
	t.Setenv("SSH_AUTH_SOCK", filepath.Join(t.TempDir(), "agent"))
	r := newRepository(t.TempDir())
	r.confine()
	if _, err := r.logIn(Source{Confined: true}); err != nil {
		t.Fatal(err)
	}
	settings, err := exec.Command(r.ssh[0], append(r.ssh[1:], "-G", "127.0.0.1")...).Output()
	if err != nil {
		t.Fatal(err)
	}
	if all := string(settings) + strings.Join(r.env, "\n"); strings.Contains(all, ".ssh/") ||
		strings.Contains(all, "SSH_AUTH_SOCK") || !strings.Contains(all, "preferredauthentications publickey\n") {
		t.Errorf("it may use something of the server's user:\n%s", all)
	}
}
