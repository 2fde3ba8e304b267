package mask

import (
	"net/url"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// partsOf returns the values inside a structured secret, which a program may print alone:
// those of NAME=value and name: value lines, the fields of JSON and of a table, and passwords in URLs.
func partsOf(secret string) []string {
	if len(secret) > largestWithAllForms || !strings.ContainsAny(secret, "=:[,;\t") {
		return nil
	}
	var found parts
	found.addURLPasswords(secret)
	if strings.ContainsAny(secret[:1], "{[") {
		parsed, err := value.ParseJSON([]byte(secret))
		if err == nil {
			found.addFields("", parsed)
			return found
		}
	}
	lines := linesOf(secret)
	if lines == nil {
		found.addSettings(secret)
	}
	for _, line := range lines {
		found.addSettings(line)
		found.addCells(line)
	}
	return found
}

type parts []string

// add keeps an ordinary value only if its name says that it is a password: a file of settings is full of others.
func (p *parts) add(name, text string) {
	text = strings.TrimSpace(text)
	if !longerThan(text, shortestImplicit-1) || isMarker(text) {
		return
	}
	if NamesPassword(name) || !IsOrdinary(text) && substantial(text) {
		*p = append(*p, text)
	}
}

// NamesPassword reports whether the name of a variable or a setting says that it holds a password or a key.
func NamesPassword(name string) bool {
	name = strings.ToLower(name)
	words := []string{"pass", "pw", "secret", "token", "key", "pin"}
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
}

func (p *parts) addFields(name string, v value.Value) {
	switch v := v.(type) {
	case *value.Map:
		for key, item := range v.All() {
			p.addFields(key, item)
		}
	case value.List:
		for _, item := range v {
			p.addFields(name, item)
		}
	default:
		value.EachScalar(v, func(text string) {
			p.add(name, text)
			for _, line := range linesOf(text) {
				p.add("", line)
			}
		})
	}
}

// addSettings takes the value of a line, and those of a connection string such as "user=a;password=b".
func (p *parts) addSettings(line string) {
	name, text, found := cutSetting(strings.TrimPrefix(strings.TrimPrefix(line, "export "), "- "))
	if found {
		p.add(name, text)
	}
	for field := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(" ;&?", r) }) {
		name, text, found := cutSetting(field)
		if found && field != line && NamesPassword(name) {
			p.add(name, text)
		}
	}
}

// cutSetting splits NAME=value or name: value, and takes quotes and a comment off the value.
func cutSetting(line string) (name, text string, found bool) {
	at := strings.IndexAny(line, "=:")
	if at <= 0 || line[at] == ':' && !strings.HasPrefix(line[at:], ": ") {
		return "", "", false
	}
	name = strings.Trim(line[:at], " \t\"'")
	if strings.ContainsFunc(name, func(r rune) bool { return !isWordRune(r) && !strings.ContainsRune("_.- ", r) }) {
		return "", "", false
	}
	text = strings.TrimSpace(line[at+1:])
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		if end := strings.LastIndexByte(text, text[0]); end > 0 {
			return name, text[1:end], true
		}
	}
	text, _, _ = strings.Cut(text, " #")
	return name, text, true
}

// addCells takes the fields of a line of CSV, .pgpass and the like. Words apart from each other are prose.
func (p *parts) addCells(line string) {
	if strings.ContainsAny(line, " =") || strings.Contains(line, "://") {
		return
	}
	cells := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(",;:\t", r) })
	if len(cells) < 2 {
		return
	}
	for _, cell := range cells[1:] {
		p.add("", strings.Trim(cell, `"`))
	}
}

func (p *parts) addURLPasswords(text string) {
	for {
		_, rest, found := strings.Cut(text, "://")
		if !found {
			return
		}
		text = rest
		if end := strings.IndexAny(rest, "/ \t\r\n\""); end >= 0 {
			rest = rest[:end]
		}
		login := rest[:max(0, strings.LastIndexByte(rest, '@'))]
		_, password, _ := strings.Cut(login, ":")
		p.add("password", password)
		if decoded, err := url.PathUnescape(password); err == nil {
			p.add("password", decoded)
		}
	}
}
