package e2e

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"testing"
)

func TestAProjectOverHTTPSIsCheckedWhenItIsSaved(t *testing.T) {
	t.Parallel()
	f := prepareRolloutFleet(t, map[string]string{"site.yml": webPlay + noteTask("ran")})
	commit := f.commit()
	backend := &cgi.Handler{
		Path:   needProgram(t, "git"),
		Args:   []string{"http-backend"},
		Env:    []string{"GIT_PROJECT_ROOT=" + f.dir, "GIT_HTTP_EXPORT_ALL=1"},
		Stderr: io.Discard,
	}
	forge := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, token, _ := r.BasicAuth(); token == "right-token" {
			backend.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer forge.Close()
	f.state.write("forge.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: forge.Certificate().Raw})))
	f.state.env = append(f.state.env, "GIT_SSL_CAINFO="+f.state.path("forge.crt"), "no_proxy=*")
	f.open("a")

	// The credential is in the same file, so it is not stored yet when the project is tried.
	apply := func(code int, token, rest string) string {
		f.state.write("token", token)
		f.state.write("muster.yml", fmt.Sprintf(`
credentials: [{name: forge, kind: git_token, secret: {file: token}}]
projects: [{name: site, git: "%s/.git", %s}]
templates: [{name: site, project: site, playbook: site.yml}]
`, forge.URL, rest))
		return f.run(code, "muster", "server", "apply", "-f", f.state.path("muster.yml"))
	}
	wantAll(t, apply(4, "right-token", ""), "muster.yml:3:12: project site: the repository is private")
	wantAll(t, apply(4, "wrong-token", "credential: forge"), "the host refused the credential forge")
	wantAll(t, apply(4, "right-token", "credential: forge, ref: mian"), "no branch, tag or commit called mian")
	wantNone(t, f.run(0, "muster", "credential", "list")+f.run(0, "muster", "audit"), "forge")

	short := fmt.Sprintf("credential: forge, ref: %q", commit[:7])
	apply(0, "right-token", short)
	wantAll(t, apply(4, "wrong-token", short), "the host refused the credential forge")
	f.await(f.launch("site"), "succeeded")
	f.wantOut("a", "ran")
	forge.Close()
	wantNone(t, apply(0, "right-token", short), "updated")
}
