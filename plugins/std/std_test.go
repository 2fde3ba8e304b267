package std

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/musterfleet/muster/plugins/sdk"
	"github.com/musterfleet/muster/plugins/sdk/sdktest"
)

func TestMergeConfigsMakesOneTransfer(t *testing.T) {
	host := sdktest.NewHost(t, sdktest.Vars{"n": 2}, sdktest.Files{"a": "one", "b": "{{ n }}"})
	host.Run(mergeConfigs(), sdk.Args{"sources": []string{"a", "b"}, "dest": "/out", "mode": 0o640, "owner": "app"})
	host.WantCall("copy", sdk.Args{"content": "one\n2", "dest": "/out", "mode": 0o640, "owner": "app"})
	_, err := host.Try(t.Context(), mergeConfigs(), sdk.Args{"sources": []string{}, "dest": "/out"})
	if err == nil || len(host.Calls()) != 1 {
		t.Errorf("no sources gave %v and the calls %v", err, host.Calls())
	}
}

func TestAnUnwrittenAuditRecordSaysThatTheFileChanged(t *testing.T) {
	host := sdktest.NewHost(t, sdktest.Files{"audit.db": strings.Repeat("not a database", 100)})
	host.Answer("copy", sdk.Result{Changed: true})
	result, err := host.Try(t.Context(), copyWithAudit(),
		sdk.Args{"content": "x", "dest": "/out", "audit_db": filepath.Join(host.Dir(), "audit.db")})
	if err == nil || !strings.HasPrefix(err.Error(), "/out did change, but its audit record could not be written") ||
		!result.Changed {
		t.Errorf("got %+v, %v", result, err)
	}
	host.WantCall("copy", sdk.Args{"content": "x", "dest": "/out"})
}

func TestAResumedTaskIsAuditedOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.db")
	for _, task := range []string{"first", "first", "second"} {
		if err := new(auditor).record(t.Context(), path, "bot", "web1", "/out", "abc", task); err != nil {
			t.Fatal(err)
		}
	}
	db, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var rows int
	if err := db.QueryRow("SELECT count(*) FROM audit").Scan(&rows); err != nil || rows != 2 {
		t.Errorf("%d rows: %v", rows, err)
	}
}

func TestWithRollback(t *testing.T) {
	for failing, want := range map[string]string{
		"":            "snapshot run verify: <nil>",
		"snapshot":    "snapshot: snapshot failed, so nothing was run: snapshot broke",
		"run":         "snapshot run restore: migration failed, rollback applied: run broke",
		"verify":      "snapshot run verify restore: migration failed, rollback applied: verify: verify broke",
		"run restore": "snapshot run restore: migration failed, and so did the rollback; migration: run broke; restore: restore broke",
	} {
		var taken []string
		host := sdktest.NewHost(t)
		host.Handle("command", func(_ context.Context, args sdk.Args) (sdk.Result, error) {
			step := args[sdk.BareText].(string)
			taken = append(taken, step)
			if strings.Contains(failing, step) {
				return sdk.Result{}, errors.New(step + " broke")
			}
			return sdk.Result{Changed: true}, nil
		})
		args := sdk.Args{}
		for _, step := range []string{"snapshot", "run", "verify", "restore"} {
			args[step] = sdk.Args{"command": step}
		}
		result, err := host.Try(t.Context(), withRollback(), args)
		got := fmt.Sprintf("%s: %v", strings.Join(taken, " "), err)
		if got != want || result.Values["rolled_back"] != strings.Contains(want, "applied") {
			t.Errorf("with %q failing, got %s and %v", failing, got, result.Values)
		}
	}
}

func TestFetchToken(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); r.URL.Path {
		case "/echo":
			fmt.Fprintf(w, `{"auth": {"token": %q}, "ttl": 60}`,
				r.Method+" "+r.Header.Get("Content-Type")+" "+string(body))
		case "/moved":
			http.Redirect(w, r, "http://127.0.0.1:1/", http.StatusTemporaryRedirect)
		case "/large":
			_, _ = w.Write(make([]byte, 2*largestResponse))
		case "/text":
			fmt.Fprint(w, "private words")
		default:
			http.Error(w, "private words", http.StatusForbidden)
		}
	}))
	defer api.Close()
	form := map[string]string{"content-type": formType, "Authorization": "Bearer open-sesame"}
	host := sdktest.NewHost(t)
	for want, args := range map[string]sdk.Args{
		`token=POST application/json {"a":1}`: {"url": "/echo", "field": "auth.token", "body": sdk.Args{"a": 1}},
		"token=PUT " + formType + " a=b+c":    {"url": "/echo", "field": "auth.token", "body": sdk.Args{"a": "b c"}, "headers": form, "method": "put"},
		`set field to one of ["auth" "ttl"]`:  {"url": "/echo"},
		`no text in its field "auth"`:         {"url": "/echo", "field": "auth"},
		"answered 307":                        {"url": "/moved"},
		"limit of 1 MiB":                      {"url": "/large"},
		"is not JSON":                         {"url": "/text"},
		"/denied answered 403 Forbidden":      {"url": "/denied?key=private"},
	} {
		args["url"] = api.URL + args["url"].(string)
		result, err := host.Try(t.Context(), fetchToken(), args)
		got := fmt.Sprint("token=", result.Text("token"), " ", err)
		if !strings.Contains(got, want) || strings.Contains(got, "private") {
			t.Errorf("want %s, got %s", want, got)
		}
	}
	if shown := host.Mask(`open-sesame, POST application/json {"a":1}`); shown != "$REDACTED$, $REDACTED$" {
		t.Errorf("the credential and the token show as %s", shown)
	}
}
