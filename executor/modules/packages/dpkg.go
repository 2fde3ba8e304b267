package packages

import (
	"bufio"
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	dpkgDirectory = "/var/lib/dpkg"
	aptLists      = "/var/lib/apt/lists"
)

// stanza is one paragraph of a Debian control file.
type stanza string

func (s stanza) field(name string) string {
	rest, found := strings.CutPrefix(string(s), name+":")
	if !found {
		_, rest, _ = strings.Cut(string(s), "\n"+name+":")
	}
	text, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(text)
}

func (s stanza) state() string {
	status := s.field("Status")
	return status[strings.LastIndex(status, " ")+1:]
}

func (s stanza) installed() bool {
	return s.state() == "installed" || strings.HasPrefix(s.state(), "triggers-")
}

// database holds the stanzas of each package, one for each architecture.
type database map[string][]stanza

func readDatabase(path string) (database, error) {
	data, err := os.ReadFile(path)
	db := database{}
	for text := range strings.SplitSeq(string(data), "\n\n") {
		if name := stanza(text).field("Package"); name != "" {
			db[name] = append(db[name], stanza(text))
		}
	}
	return db, err
}

// find takes a name with or without an architecture, and returns "" for an unknown one.
func (db database) find(name string) stanza {
	name, architecture, qualified := strings.Cut(name, ":")
	if own := db["dpkg"]; !qualified && own != nil {
		architecture = own[0].field("Architecture")
	}
	for _, s := range db[name] {
		if own := s.field("Architecture"); own == architecture || own == "all" || architecture == "" {
			return s
		}
	}
	return ""
}

// newest reports whether apt's lists prove that nothing would replace these installed
// packages. With pins or compressed lists, only apt can tell.
func (db database) newest(names []string) bool {
	pins, _ := filepath.Glob("/etc/apt/preferences.d/*")
	if _, err := os.Stat("/etc/apt/preferences"); err == nil || pins != nil {
		return false
	}
	versions := map[string]string{}
	for _, name := range names {
		versions[db.find(name).field("Package")] = db.find(name).field("Version")
	}
	lists, _ := filepath.Glob(aptLists + "/*_Packages*")
	return !slices.ContainsFunc(lists, func(path string) bool {
		return !strings.HasSuffix(path, ".diff_Index") &&
			(!strings.HasSuffix(path, "_Packages") || mayHoldNewer(path, versions))
	})
}

func mayHoldNewer(path string, versions map[string]string) bool {
	file, err := os.Open(path)
	if err != nil {
		return true
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	installed := ""
	lines.Buffer(make([]byte, 256<<10), 16<<20)
	for lines.Scan() {
		if name, found := bytes.CutPrefix(lines.Bytes(), []byte("Package: ")); found {
			installed = versions[string(name)]
		} else if installed == "" {
			continue
		}
		version, found := bytes.CutPrefix(lines.Bytes(), []byte("Version: "))
		if found && compareVersions(string(version), installed) > 0 {
			return true
		}
	}
	return lines.Err() != nil
}

// compareVersions orders versions as Debian's policy does.
func compareVersions(a, b string) int {
	split := func(version string) (epoch, upstream, revision string) {
		epoch, upstream, found := strings.Cut(version, ":")
		if !found {
			epoch, upstream = "", version
		}
		if dash := strings.LastIndex(upstream, "-"); dash >= 0 {
			return epoch, upstream[:dash], upstream[dash+1:]
		}
		return epoch, upstream, ""
	}
	epochA, upstreamA, revisionA := split(a)
	epochB, upstreamB, revisionB := split(b)
	return cmp.Or(compareParts(epochA, epochB), compareParts(upstreamA, upstreamB), compareParts(revisionA, revisionB))
}

func compareParts(a, b string) int {
	number := func(text string) (digits, rest string) {
		rest = strings.TrimLeft(text, "0123456789")
		return strings.TrimLeft(text[:len(text)-len(rest)], "0"), rest
	}
	for a != "" || b != "" {
		if order := cmp.Compare(weight(a), weight(b)); order != 0 {
			return order
		}
		if weight(a) != 0 {
			a, b = a[1:], b[1:]
			continue
		}
		var x, y string
		x, a = number(a)
		y, b = number(b)
		if order := cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y)); order != 0 {
			return order
		}
	}
	return 0
}

// weight ranks the first character: a tilde, then a digit or the end, letters, and all else.
func weight(text string) int {
	switch {
	case text == "" || '0' <= text[0] && text[0] <= '9':
		return 0
	case text[0] == '~':
		return -1
	case 'a' <= text[0]|0x20 && text[0]|0x20 <= 'z':
		return int(text[0])
	}
	return int(text[0]) + 256
}
