package modules_test

import (
	"compress/gzip"
	"crypto/md5"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// site answers by path, and otherwise describes the request as JSON.
func site(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/redirect":
		http.SetCookie(w, &http.Cookie{Name: "id", Value: "7"})
		http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
		return
	case "/dated":
		w.Header().Set("Content-Disposition", `attachment; filename="../named"`)
		http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader("a\n"))
		return
	case "/short":
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, "a")
		return
	case "/silent":
		<-r.Context().Done()
		return
	case "/packed":
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		fmt.Fprint(packed, "plain")
		packed.Close()
		return
	case "/basic", "/digest":
		if !authorized(r) {
			w.Header().Set("WWW-Authenticate", r.URL.Path[1:]+` realm="r", nonce="n", qop="auth"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
	}
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Status", "forged")
	_ = json.NewEncoder(w).Encode(struct {
		Method, Body, Target string
		Header               http.Header
	}{r.Method, string(body), r.RequestURI, r.Header})
}

func authorized(r *http.Request) bool {
	if user, password, ok := r.BasicAuth(); ok {
		return user == "u" && password == "p"
	}
	said := r.Header.Get("Authorization")
	own := regexp.MustCompile(`cnonce="(\w+)"`).FindStringSubmatch(said)
	sum := func(text string) string { return fmt.Sprintf("%x", md5.Sum([]byte(text))) }
	return own != nil && strings.Contains(said, sum(sum("u:r:p")+":n:00000001:"+own[1]+":auth:"+sum("GET:/digest")))
}

func serve(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(site))
	t.Cleanup(server.Close)
	return server.URL
}

func TestURI(t *testing.T) {
	fill := strings.NewReplacer("HERE", serve(t), "THERE", serve(t)).Replace
	const secrets = `"user": "u", "password": "p", "force_basic_auth": true, "headers": {"X-Api-Key": "k", "Accept": "a"}`
	for task, returns := range map[string]string{
		`"url": "HERE/", "method": "post", "body": {"a": [1]}, "body_format": "json"`:                `"status": 200, "json.Body": "{\"a\": [1]}", "json.Header.Content-Type": ["application/json"]`,
		`"url": "HERE/", "method": "PUT", "body": {"a": [1, "&"]}, "body_format": "form-urlencoded"`: `"json.Body": "a=1&a=%26", "json.Method": "PUT"`,
		`"url": "HERE/", "method": "PUT", "src": "@/f", "remote_src": true`:                          `"json.Body": "x\n"`,
		`"url": "HERE/packed", "return_content": true`:                                               `"content": "plain"`,
		`"url": "HERE/basic", "user": "u", "password": "p"`:                                          `"status": 200`,
		`"url": "HERE/digest", "user": "u", "password": "p"`:                                         `"status": 200`,
		`"url": "HERE/basic"`: `"msg": "Status code was 401 and not [200]: HTTP Error 401: Unauthorized"`,
		`"url": "HERE/redirect?to=/", "method": "POST", "status_code": "302"`:       `"location": "HERE/", "cookies_string": "id=7", "redirected": false`,
		`"url": "HERE/redirect?to=/", ` + secrets:                                   `"json.Header.Authorization": ["Basic dTpw"], "json.Header.Cookie": ["id=7"], "redirected": true`,
		`"url": "HERE/redirect?to=THERE/", ` + secrets:                              `"json.Header.Authorization": null, "json.Header.X-Api-Key": null, "json.Header.Accept": ["a"], "url": "THERE/"`,
		`"url": "HERE/redirect?to=THERE/basic", "user": "u", "password": "p"`:       `"status": 401`,
		`"url": "HERE/redirect?to=/", "unredirected_headers": "accept", ` + secrets: `"json.Header.Accept": null, "status": 200`,
		`"url": "HERE/redirect?to=file://@/f", "return_content": true`:              `"status": -1, "content": ""`,
		`"url": "HERE/silent", "timeout": 1`:                                        `"status": -1`,
	} {
		s := newSandbox(t, "echo x >f")
		result := s.try("uri " + fill(task))
		s.wantValues(result.values, fill(returns))
		if result.GetChanged() {
			t.Errorf("%s counts as a change", task)
		}
	}
}

func TestURISendsNothingWhenPredicting(t *testing.T) {
	var asked atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { asked.Store(true) }))
	defer server.Close()
	s := newSandbox(t, "")
	task := `uri "method": "DELETE", "url": "` + server.URL + `"`
	if !s.run(task, checkMode).GetSkipped() || !s.run(task, whyRun).GetSkipped() || asked.Load() {
		t.Error("the request was not skipped")
	}
}

func TestProxyComesFromTheTask(t *testing.T) {
	s := newSandbox(t, "")
	target := serve(t)
	proxy := environment("http_proxy=" + serve(t))
	task := `uri "url": "` + target + `/x"`
	s.wantValues(s.run(task, proxy, environment("no_proxy=")).values, `"json.Target": "`+target+`/x"`)
	s.wantValues(s.run(task, proxy, environment("no_proxy=a.test, 127.0.0.1")).values, `"json.Target": "/x"`)
}

func TestCertificatesAreChecked(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(site))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	s := newSandbox(t, "")
	s.write("ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	for options, status := range map[string]string{"": "-1", `, "ca_path": "@/ca.pem"`: "200", `, "validate_certs": false`: "200"} {
		s.wantValues(s.try(`uri "url": "`+server.URL+`"`+options, environment("https_proxy=")).values,
			`"status": `+status)
	}
}

func TestDownloadIsSparedOrNamedByTheServer(t *testing.T) {
	s := newSandbox(t, "echo mine >f; mkdir d")
	task := `get_url "url": "` + serve(t) + `/dated", `
	s.wantValues(s.run(task+`"dest": "@/f"`).values, `"status_code": 304`)
	s.want("cat f", "mine")
	s.run(task + `"dest": "@/f", "force": true`)
	s.wantValues(s.run(task+`"dest": "@/d"`).values, `"dest": "@/d/named"`)
	s.want("cat f d/named", "a\na")
}

func TestBadDownloadLeavesNothingBehind(t *testing.T) {
	address := serve(t)
	for _, source := range []string{`/", "checksum": "sha256:` + sumOfA + `"`, `/short"`, `/basic"`} {
		for _, dest := range []string{"@/old", "@/new", "@/d"} {
			s := newSandbox(t, "echo old >old; mkdir d")
			if !s.try(`get_url "dest": "`+dest+`", "backup": true, "url": "`+address+source, environment("TMPDIR="+s.dir)).
				GetFailed() {
				t.Errorf("%s to %s did not fail", source, dest)
			}
			s.want("find . -type f; cat old", "./old\nold")
		}
	}
}

func TestBrokenDownloadSaysSoWithItsStatus(t *testing.T) {
	address := serve(t) + "/short"
	for name, status := range map[string]string{"get_url": "status_code", "uri": "status"} {
		s := newSandbox(t, "")
		result := s.try(name + ` "dest": "@/f", "url": "` + address + `"`)
		s.wantValues(result.values, `"msg": "the download broke off: unexpected EOF", "`+status+`": 200`)
	}
}

func TestWaitForAPort(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprint(conn, "hello 42")
			defer conn.Close()
		}
	}()
	s := newSandbox(t, "")
	task := fmt.Sprintf(`wait_for "timeout": 0, "port": %d, `, listener.Addr().(*net.TCPAddr).Port)
	s.run(task + `"state": "drained"`)
	s.wantValues(s.run(task+`"search_regex": "o (\\d+)"`).values, `"match_groups": ["42"]`)
	s.wantValues(s.try(task+`"state": "stopped"`).values,
		`"msg": "Timeout when waiting for `+listener.Addr().String()+` to stop."`)
	held, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	s.wantValues(s.try(task+`"state": "drained", "msg": "busy"`).values, `"msg": "busy"`)
	s.run(task + `"state": "drained", "exclude_hosts": "127.0.0.1"`)
	listener.Close()
	s.run(task + `"state": "stopped"`)
}
