package discovery

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFind(t *testing.T) {
	root := t.TempDir()
	for name, mode := range map[string]os.FileMode{
		"a/python3.11": 0o700, "b/python3.12": 0o700, "a/python3.13": 0o600,
		"shims/python3.14": 0o700, "a/other": 0o700,
	} {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, mode); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", root+"/shims:"+root+"/a:"+root+"/b")
	for name, c := range map[string]struct {
		search Search
		want   string
	}{
		"the newest that runs":       {Search{}, "/b/python3.12"},
		"the login's PATH":           {Search{Path: root + "/a"}, "/a/python3.11"},
		"the known one stays":        {Search{Known: root + "/a/python3.11"}, "/a/python3.11"},
		"a known one that has gone":  {Search{Known: root + "/b/python3.11"}, "/b/python3.12"},
		"a known one, no candidate":  {Search{Known: root + "/a/other"}, "/b/python3.12"},
		"given candidates, in order": {Search{Candidates: []string{"no", root + "/a/other", "python3"}}, "/a/other"},
		"a shim that is asked for":   {Search{Candidates: []string{"python3.14", "other"}}, "/shims/python3.14"},
		"none":                       {Search{Candidates: []string{"none"}}, ""},
	} {
		if found := strings.TrimPrefix(c.search.Find(), root); found != c.want {
			t.Errorf("%s: found %q, want %q", name, found, c.want)
		}
	}
}
