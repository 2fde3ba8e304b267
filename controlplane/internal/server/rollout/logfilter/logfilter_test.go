package logfilter

import (
	"database/sql"
	"strings"
	"testing"

	_ "modernc.org/sqlite"
	"pgregory.net/rapid"
)

// passes also asks SQLite, which must let through all that the filter does.
func passes(db *sql.DB, filter Filter, text string) bool {
	var candidate bool
	err := db.QueryRow(`SELECT $2 = '' OR lower($1) LIKE $2 ESCAPE '\'`, text, filter.Like()).Scan(&candidate)
	return err == nil && candidate && filter.Matches(text)
}

func database(t *testing.T) *sql.DB {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestWhatIsForgiven(t *testing.T) {
	db := database(t)
	for _, c := range []struct {
		filter      func(string) Filter
		typed, text string
		want        bool
	}{
		{Host, "Web17", "web17", true},
		{Host, " web17 ", "WEB17", true},
		{Host, "web1", "web17", false},
		{Host, "web_1", "web-1", false},
		{Host, "  ", "web1", true},
		{Task, "install  nginx", "web : Install nginx", true},
		{Task, "web:install nginx", "web : Install nginx", true},
		{Task, "Install", "acme.site.web : Install", true},
		{Task, "db : Install", "web : Install", false},
		{Task, "Install", "web : Install nginx", false},
		{Task, "nginx", "Install nginx", false},
		{Task, "step 1: copy", "web : Step 1: copy", true},
		{Task, "copy", "Step 1: copy", false},
		{Search, "échec", "un Échec total", true},
		{Search, "ÉCHEC ", "un e\u0301chec", true},
		{Search, "ошибка", "ОШИБКА", true},
		{Search, "échec", "un Åchec", false},
		{Search, "100%", "1000", false},
		{Search, `c:\ (%s`, `C:\  (%s)`, true},
	} {
		if got := passes(db, c.filter(c.typed), c.text); got != c.want {
			t.Errorf("%q in %q: got %v", c.typed, c.text, got)
		}
	}
}

func TestANameFindsItselfInAnyCase(t *testing.T) {
	db := database(t)
	rapid.Check(t, func(t *rapid.T) {
		name := strings.TrimSpace(rapid.StringMatching(`[a-zA-Zéøж :%_\\.*(\[]{1,30}`).Draw(t, "name"))
		typed := " " + strings.ToUpper(name) + "\t"
		if !passes(db, Host(typed), name) || !passes(db, Task(typed), "role : "+name) ||
			!passes(db, Search(typed), "before"+name+"after") {
			t.Fatal("it was not found")
		}
	})
}

func FuzzFilter(f *testing.F) {
	f.Add("web : É(", "web : é(")
	f.Add("\xff", "")
	f.Fuzz(func(_ *testing.T, typed, text string) {
		Host(typed).Matches(text)
		Task(typed).Matches(text)
		Search(typed).Find(text, 10)
	})
}
