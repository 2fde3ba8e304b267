package mask

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/musterfleet/muster/proto/value"
)

// partsOf returns the values inside a structured secret, which a program may print alone:
// those of NAME=value and name: value lines, the fields of JSON and of a table, and passwords in logins and URLs.
func partsOf(secret string) []string {
	if len(secret) > largestWithAllForms {
		return nil
	}
	var found parts
	found.addDecoded("", secret)
	if !strings.ContainsAny(secret, "=:[,;\t <") || isIdentifier(secret) {
		return found
	}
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
		found.addLogin(secret)
	}
	for _, line := range lines {
		found.addSettings(line)
		found.addLogin(line)
		found.addCells(line)
	}
	return found
}

type parts []string

// add keeps a commonplace value only if its name says that it is a password: a file of settings is full of others.
func (p *parts) add(name, text string) {
	text = strings.TrimSpace(text)
	if isMarker(text) {
		return
	}
	if isPassword(name, text) || !isPlainSetting(text) && substantial(text) {
		*p = append(*p, text)
		p.addDecoded(name, text)
	}
}

// isPlainSetting reports whether text is commonplace, or a keyword such as service_account.
func isPlainSetting(text string) bool {
	return isCommonplace(text) || strings.Contains(text, "_") && isPhrase(text) && isName(text)
}

// isOrdinaryLine reports whether a line of a secret is one that any file
// of settings may have: the head of a section, or a plain value that is no password.
func isOrdinaryLine(line string) bool {
	if strings.HasPrefix(line, "[") && strings.HasSuffix(line, "]") {
		return IsOrdinary(line[1 : len(line)-1])
	}
	name, text, found := cutSetting(line)
	isAll := strings.HasSuffix(strings.TrimRight(line, `"',`), text) // A comment may say anything.
	return found && isAll && text != "" && isPhrase(name) && !NamesPassword(name) && isPlainSetting(text)
}

// addDecoded takes the text that a value is the base64 of, as in the secrets of Docker and Kubernetes.
func (p *parts) addDecoded(name, encoded string) {
	const shortest, group = 8, 4
	if len(encoded) < shortest || len(encoded)%group != 0 {
		return
	}
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	text := strings.TrimSpace(string(decoded))
	if err != nil || text == "" || strings.ContainsFunc(text, isBinary) {
		return
	}
	p.add(name, text)
	*p = append(*p, partsOf(text)...)
}

func isBinary(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) && !unicode.IsSpace(r) }

// isPassword reports whether a value is a password by its name. A very short
// one needs more, since token_ttl: 1h and password_max_days: 90 are none.
func isPassword(name, text string) bool {
	if !NamesPassword(name) {
		return false
	}
	if longerThan(text, shortestImplicit-1) {
		return true
	}
	name = strings.ToLower(strings.TrimRight(name, digits))
	endings := []string{"password", "passwd", "pass", "pw", "pwd", "pin", "secret"}
	isLast := slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
	return len(text) > 1 && (isLast || !IsOrdinary(text))
}

// NamesPassword reports whether the name of a variable or a setting says that it holds a password or a key.
// One of its words has to end in that, as in DB_PASS, apiKey and requirepass, and not in KEYBOARD.
func NamesPassword(name string) bool {
	start := 0
	before := ' '
	for at, r := range name + " " {
		if !unicode.IsLetter(r) || !unicode.IsLetter(before) || unicode.IsLower(before) && unicode.IsUpper(r) {
			if meansPassword(strings.ToLower(name[start:at])) {
				return true
			}
			start = at
		}
		before = r
	}
	return false
}

func meansPassword(word string) bool {
	switch word {
	case "pin", "pins", "pincode", "salt":
		return true
	case "bypass", "compass", "monkey", "donkey", "turkey", "hockey", "hotkey", "hotkeys":
		return false
	}
	endings := []string{"pass", "passphrase", "passcode", "pw", "pwd", "secret", "token", "key"}
	singular := strings.TrimSuffix(word, "s")
	return strings.Contains(word, "passw") || slices.ContainsFunc(endings, func(ending string) bool {
		return strings.HasSuffix(word, ending) || strings.HasSuffix(singular, ending)
	})
}

func (p *parts) addFields(name string, v value.Value) {
	switch v := v.(type) {
	case *value.Map:
		for key, item := range v.All() {
			if LooksLikeToken(key) {
				p.add("", key)
			}
			p.addFields(key, item)
		}
	case value.List:
		for _, item := range v {
			p.addFields(name, item)
		}
	default:
		value.EachScalar(v, func(text string) {
			p.add(name, text)
			p.addInnerSettings(text)
			p.addLogin(text)
			for _, line := range linesOf(text) {
				p.add("", line)
			}
		})
	}
}

// addSettings takes the value of a line, and the passwords inside that.
func (p *parts) addSettings(line string) {
	name, text, found := cutSetting(strings.TrimPrefix(strings.TrimPrefix(line, "export "), "- "))
	if found {
		p.add(name, text)
		p.add(name, unescaped(text))
		p.addInnerSettings(text)
		p.addLogin(text)
	}
	p.addInnerSettings(line)
	p.addDirectives(line)
	p.addElements(line)
}

// unescaped returns what a shell or YAML reads between the quotes of a value.
func unescaped(text string) string {
	if !strings.ContainsAny(text, `\'`) {
		return text
	}
	return quoteEscapes().Replace(text)
}

var quoteEscapes = sync.OnceValue(func() *strings.Replacer {
	return strings.NewReplacer(`'\''`, `'`, `''`, `'`, `\"`, `"`, `\\`, `\`, `\$`, `$`)
})

// addInnerSettings takes the passwords of a connection string such as "user=a;password=b", or of a list of options.
func (p *parts) addInnerSettings(line string) {
	for field := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(" ;&?", r) }) {
		name, text, found := cutSetting(field)
		if found && NamesPassword(name) {
			p.add(name, text)
		}
	}
}

// addDirectives takes the word after one such as "password", as .netrc and redis.conf have it.
// Prose has that layout too, so an ordinary word does not count.
func (p *parts) addDirectives(line string) {
	before := ""
	for word := range strings.FieldsSeq(line) {
		if NamesPassword(before) && isPhrase(before) {
			p.add("", strings.Trim(word, `"';`))
		}
		before = word
	}
}

// addElements takes the text of an element of XML such as <password>.
func (p *parts) addElements(line string) {
	for element := range strings.SplitSeq(line, "<") {
		name, text, closed := strings.Cut(element, ">")
		if closed && NamesPassword(name) && !strings.HasPrefix(name, "/") {
			p.add(name, text)
			p.add(name, strings.ReplaceAll(text, "&amp;", "&"))
		}
	}
}

// addLogin takes the password of "user:password", of a line of .pgpass, and of "user:password@tcp(host)/db".
func (p *parts) addLogin(text string) {
	const pgpassFields = 5
	user, password, found := strings.Cut(text, ":")
	if !found || strings.HasPrefix(password, "//") || strings.ContainsAny(text, " \t\r\n") ||
		strings.Contains(user, "=") || isIdentifier(text) {
		return
	}
	if fields := strings.SplitN(text, ":", pgpassFields); len(fields) == pgpassFields {
		p.add("", strings.ReplaceAll(fields[pgpassFields-1], `\:`, ":"))
		return
	}
	p.add("", password)
	if at := strings.LastIndexByte(password, '@'); at >= 0 {
		p.add("", password[:at])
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
		if end := closingQuote(text); end > 0 {
			return name, text[1:end], true
		}
	}
	text, _, _ = strings.Cut(text, " #")
	return name, text, true
}

// closingQuote returns where the quote that text starts with is closed, or 0. A comment may hold quotes too.
func closingQuote(text string) int {
	for end := 1; end < len(text); end++ {
		if text[end] != text[0] || text[end-1] == '\\' {
			continue
		}
		rest := text[end+1:]
		comment := strings.TrimLeft(rest, " \t")
		if comment != rest && strings.HasPrefix(comment, "#") {
			return end
		}
	}
	return strings.LastIndexByte(text, text[0])
}

// addCells takes the fields of a line of CSV, .pgpass and the like. Words apart from each other are prose.
func (p *parts) addCells(line string) {
	if strings.ContainsAny(line, " =") || strings.Contains(line, "://") || isIdentifier(line) {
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
		if end := strings.IndexAny(rest, " \t\r\n\""); end >= 0 {
			rest = rest[:end]
		}
		if authority, _, _ := strings.Cut(rest, "/"); !endsInsidePassword(authority) {
			rest = authority
		}
		login := rest[:max(0, strings.LastIndexByte(rest, '@'))]
		_, password, _ := strings.Cut(login, ":")
		p.add("password", password)
		if decoded, err := url.PathUnescape(password); err == nil {
			p.add("password", decoded)
		}
	}
}

// endsInsidePassword reports whether a URL's first slash is in its password, as it is
// when one in base64 is pasted in. What follows the colon is then not a port.
func endsInsidePassword(authority string) bool {
	_, port, found := strings.Cut(authority, ":")
	return found && !strings.ContainsAny(authority, "@[") && (port == "" || strings.Trim(port, digits) != "")
}
