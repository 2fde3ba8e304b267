package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

func TestTheURLLookup(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "elsewhere saw [%s]", r.Header.Get("Authorization"))
	}))
	defer other.Close()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case r.URL.Path == "/keys":
			fmt.Fprint(w, "one\r\n{{ 1 + 1 }}\n")
		case r.URL.Path == "/agent":
			fmt.Fprint(w, r.UserAgent())
		case password != "url-pw-4410":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			http.Redirect(w, r, other.URL, http.StatusFound)
		}
	}))
	defer server.Close()
	w := newWorkspace(t, map[string]string{"ansible.cfg": "[url_lookup]\nagent = configured\n", "play.yml": `
- hosts: all
  gather_facts: false
  tasks:
    - debug: {msg: "{{ query('url', base ~ '/keys') | join('|') }} {{ lookup('url', base ~ '/keys', split_lines=false) | length }}"}
    - debug: {msg: "{{ lookup('url', base, username='u', password=pw) }} after {{ pw }}"}
    - debug: {msg: "{{ lookup('url', base ~ '/agent') }} or {{ lookup('url', base ~ '/agent', http_agent='own') }}"}
    - debug: {msg: "{{ lookup('url', base) }}"}
`})
	wantAll(t,
		w.run(2, "muster", "run", "-i", "h,", "-c", "local", "play.yml", "-e", "pw=url-pw-4410 base="+server.URL),
		"one|{{ 1 + 1 }} 17", "elsewhere saw [] after $REDACTED$", "configured or own", "401 Unauthorized")
}

func TestTheURLLookupUsesASocketAndNetrc(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "url") // The path of a socket must be short.
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "socket")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		fmt.Fprintf(w, "<%s:%s>", user, password)
	}))
	server.Listener.Close()
	server.Listener, err = net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server.Start()
	defer server.Close()
	w := newWorkspace(t, map[string]string{"netrc": "machine localhost login deploy password netrc-pw-7731\n", "play.yml": `
- hosts: all
  gather_facts: false
  tasks:
    - debug: {msg: "with {{ lookup('url', 'http://localhost/', unix_socket=socket) }}"}
    - debug: {msg: "without {{ lookup('url', 'http://localhost/', unix_socket=socket, use_netrc=false) }}"}
`})
	w.env = append(w.env, "NETRC="+w.path("netrc"))
	wantAll(t, w.run(0, "muster", "run", "-i", "h,", "-c", "local", "play.yml", "-e", "socket="+socket),
		"with <deploy:$REDACTED$>", "without <:>")
}
