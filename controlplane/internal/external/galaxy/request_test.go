package galaxy

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/musterfleet/muster/proto/mask"
)

func TestPausesDoubleUnlessTheServerNamesOne(t *testing.T) {
	for retry := range maxRetries {
		usual := firstPause << retry
		if got := (transientError{retryAfter: "soon"}).pause(retry); got < usual*3/4 || got > usual*5/4 {
			t.Errorf("retry %d waits %s, want about %s", retry, got, usual)
		}
	}
	for header, want := range map[string]time.Duration{
		"7": 7 * time.Second, "86400": maxPause, "Mon, 02 Jan 2006 15:04:05 GMT": 0, "Fri, 02 Jan 2106 15:04:05 GMT": maxPause,
	} {
		if got := (transientError{retryAfter: header}).pause(3); got != want {
			t.Errorf("Retry-After: %s waits %s, want %s", header, got, want)
		}
	}
}

func quietJob() *job {
	return &job{Installer: Installer{Secrets: &mask.Set{}, Timeout: time.Hour, Warn: func(string, ...any) {}}}
}

func TestAnAccessTokenIsRenewedBeforeItEnds(t *testing.T) {
	var issued atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			fmt.Fprintf(w, `{"access_token": "access-%d", "expires_in": 900}`, issued.Add(1))
		} else {
			fmt.Fprintf(w, "%q", r.Header.Get("Authorization"))
		}
	}))
	defer server.Close()
	a := quietJob().newAPI(Server{URL: server.URL, AuthURL: server.URL, Token: "offline"})
	wantHeader := func(want string) {
		t.Helper()
		if got, err := getJSON[string](t.Context(), a, server.URL); got != want {
			t.Errorf("got %q, want %q: %v", got, want, err)
		}
	}
	wantHeader("Bearer access-1")
	wantHeader("Bearer access-1")
	a.renewAt = a.renewAt.Add(-800 * time.Second)
	wantHeader("Bearer access-2")
}

func TestASilentServerIsTriedTwice(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer server.Close()
	a := quietJob().newAPI(Server{URL: server.URL, Seconds: 5})
	if a.timeout != 5*time.Second {
		t.Errorf("the server's own timeout gave %s", a.timeout)
	}
	a.timeout = time.Millisecond
	err := a.get(t.Context(), server.URL, func(io.Reader) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "there was no answer for 1ms, after 2 tries") {
		t.Errorf("got %v", err)
	}
}
