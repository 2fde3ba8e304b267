package modules_test

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

// An executor lives for a whole run, and an enrolled one for months. Each task must see the node as it is now.

func TestATaskTrustsTheAuthoritiesThatTheNodeHasNow(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(site))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	plain := httptest.NewServer(http.HandlerFunc(site))
	defer plain.Close()

	s := newSandbox(t, "mkdir certs; touch bundle")
	t.Setenv("SSL_CERT_FILE", s.dir+"/bundle")
	t.Setenv("SSL_CERT_DIR", s.dir+"/certs")
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(s.dir+"/own", authority, 0o600); err != nil {
		t.Fatal(err)
	}
	need(t, runtime.GOOS != "darwin", "a system that keeps its authorities in files")
	for _, url := range []string{server.URL, plain.URL + "/redirect?to=" + server.URL} {
		task := `uri "use_proxy": false, "url": "` + url + `"`
		for _, place := range []string{"bundle", "certs/own.pem"} {
			s.wantRefusal(task, "unknown authority")
			s.sh("cp own " + place)
			s.run(task)
			s.sh("rm " + place)
		}
	}
}

func TestATaskUsesTheTimeZoneThatTheNodeHasNow(t *testing.T) {
	_, err := os.Stat("/usr/share/zoneinfo/Asia/Tokyo")
	need(t, err == nil, "the time zone database")
	if movedToRoot(t, "") {
		return
	}
	s := newSandbox(t, "touch f")
	const facts = `setup "gather_subset": ["!all", "!min", "date_time"]`
	offset := func(result outcome) string {
		return value.MapFromProto(result.GetFacts()).Map("ansible_date_time").Text("tz_offset")
	}
	for zone, want := range map[string]string{"UTC": "+0000", "Asia/Tokyo": "+0900"} {
		s.sh("ln -sf /usr/share/zoneinfo/" + zone + " /etc/localtime")
		if got := offset(s.run(facts)); got != want {
			t.Errorf("in %s the offset is %q, want %q", zone, got, want)
		}
		s.run(`file "path": "@/f", "modification_time": "202601010000.00"`)
		s.want("date -r f +%F.%R", "2026-01-01.00:00")
	}
	if got := offset(s.run(facts, environment("TZ=Asia/Kolkata"))); got != "+0530" {
		t.Errorf("under the task's TZ the offset is %q", got)
	}
}

func TestATaskFindsANameWhereTheNodeHasItNow(t *testing.T) {
	if movedToRoot(t, "ip") {
		return
	}
	s := newSandbox(t, "ip link set lo up; echo '127.0.0.2 repo.test' >/etc/hosts")
	server := httptest.NewServer(http.HandlerFunc(site))
	defer server.Close()
	task := `uri "url": "` + strings.Replace(server.URL, "127.0.0.1", "repo.test", 1) + `"`
	s.wantRefusal(task, "127.0.0.2")
	s.sh("echo '127.0.0.1 repo.test repo' >/etc/hosts")
	s.run(task)
}
