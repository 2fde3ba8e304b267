package gitsrc

import (
	"bytes"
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

func TestFetchingOverHTTPWithAToken(t *testing.T) {
	if testing.Short() {
		t.Skip("not with -short: it needs git")
	}
	program, err := exec.LookPath("git")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("git is not installed")
	}
	dir := t.TempDir()
	commit := func(script string) string {
		cmd := exec.Command("sh", "-ec",
			"git init -q -b main; "+script+"; git -c user.name=test -c user.email=test@example.com commit -qm change; git rev-parse HEAD")
		cmd.Dir = dir
		cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
		output, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return strings.TrimSpace(string(output))
	}
	first := commit("echo first >file; git add .")
	second := commit("git tag v1; echo second >file; git add .")
	backend := &cgi.Handler{
		Path: program,
		Args: []string{"http-backend"},
		Env:  []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, token, _ := r.BasicAuth(); user != "deploy" || token != "token-5e5e" {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			http.Error(w, "who is "+token, http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	defer server.Close()
	address := server.URL + "/.git"
	token := &apiv1.Credential{Kind: "git_token", User: "deploy", Secret: "token-5e5e"}
	for ref, want := range map[string]string{"": second + " second\n", "main": second + " second\n", "v1": first + " first\n", first: first + " first\n"} {
		archive, got, err := Fetch(t.Context(), address, ref, token)
		into := t.TempDir()
		if err == nil {
			err = snapshot.Unpack(bytes.NewReader(archive), into)
		}
		if content, _ := os.ReadFile(filepath.Join(into, "file")); err != nil || got+" "+string(content) != want {
			t.Errorf("%q: got %s %q and %v", ref, got, content, err)
		}
	}
	refused := func(ref string, credential *apiv1.Credential, want string) {
		_, _, err := Fetch(t.Context(), address, ref, credential)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "wrong-6f6f") {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
	refused("", &apiv1.Credential{Kind: "git_token", Secret: "wrong-6f6f"}, "Authentication failed")
	refused("", nil, "terminal prompts disabled")
	refused("missing", token, "couldn't find remote ref missing")
	commit("git update-index --add --cacheinfo 160000," + first + ",roles/web")
	refused("", token, "roles/web is a submodule")
}
