package mask

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	longestOrdinaryWord   = 14
	longestOrdinaryNumber = 5
	// longestLabel is the most characters in a name that mixes letters and digits, as web01 does.
	longestLabel = 5
	// mostConsonants in a row tell random letters from a word.
	mostConsonants = 4
)

// IsOrdinary reports whether text is a value that also turns up by chance: a
// word, a small number, or a host name, address or path that is made of those.
// As a secret it is weak: it is masked in free text, and not in names or keys.
//
// The answer depends on the text alone, so it is the same in every process.
func IsOrdinary(text string) bool {
	const longest = 200
	text = strings.TrimSpace(text)
	if len(text) > longest {
		return false
	}
	if isMarker(text) || isOrdinaryName(text) {
		return true
	}
	if !isLocation(text) && !isNumberedName(text) {
		return false
	}
	names := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("./-_:@", r) })
	return !slices.ContainsFunc(names, func(name string) bool { return !isOrdinaryName(name) })
}

// isMarker reports whether text says only yes, no, or that an account is locked. It is never a secret.
func isMarker(text string) bool {
	if len(text) > len("*LOCKED*") {
		return strings.Trim(text, "*!") == ""
	}
	switch strings.ToLower(text) {
	case "true", "false", "yes", "no", "on", "off", "*lk*", "*np*", "*locked*", "!locked":
		return true
	}
	return strings.Trim(text, "*!") == ""
}

func isOrdinaryName(text string) bool {
	letters := strings.TrimRight(text, digits)
	switch {
	case letters == "":
		return len(text) <= longestOrdinaryNumber
	case letters != text:
		return len(text) <= longestLabel && isWord(letters)
	}
	return isWord(text)
}

const digits = "0123456789"

// isWord reports whether text is spelled as a word is: in one case or with a capital, and with vowels.
func isWord(text string) bool {
	letters := 0
	capitals := 0
	consonants := 0
	mostInARow := 0
	for _, r := range text {
		if !unicode.IsLetter(r) {
			return false
		}
		letters++
		if unicode.IsUpper(r) {
			capitals++
		}
		consonants++
		if r >= utf8.RuneSelf || strings.ContainsRune("aeiouy", unicode.ToLower(r)) {
			consonants = 0
		}
		mostInARow = max(mostInARow, consonants)
	}
	first, _ := utf8.DecodeRuneInString(text)
	oneCase := capitals == 0 || capitals == letters || capitals == 1 && unicode.IsUpper(first)
	spoken := mostInARow <= mostConsonants || letters <= longestLabel
	return letters > 0 && letters <= longestOrdinaryWord && oneCase && spoken
}

// isLocation reports whether text is laid out as a path, a URL without a login, a mail address or a host name.
func isLocation(text string) bool {
	if _, rest, isURL := strings.Cut(text, "://"); isURL {
		return !strings.Contains(rest, "@")
	}
	if strings.HasPrefix(text, "/") {
		return true
	}
	login, _, hasLogin := strings.Cut(text, "@")
	if hasLogin && strings.Contains(login, ":") {
		return false
	}
	return strings.Contains(text, ".") && text == strings.ToLower(text)
}

// isNumberedName reports whether text is laid out as eu-west-1 and db-prod-01 are.
func isNumberedName(text string) bool {
	stem := strings.TrimRight(text, digits)
	number := len(text) - len(stem)
	return len(text) <= longestOrdinaryWord && number > 0 && number <= 2 &&
		strings.HasSuffix(stem, "-") && text == strings.ToLower(text)
}

// spares reports whether a weak secret stands in structure: in a name as the
// project wrote it, or in the name of a field of JSON.
func (sc *scan) spares(found span) bool {
	const longestField = 64
	if strings.Contains(sc.written, sc.text[found.start:found.end]) {
		return true
	}
	inName := func(r rune) bool { return isWordRune(r) || r == '_' || r == '-' || r == '.' }
	ahead := sc.text[found.end:min(len(sc.text), found.end+longestField)]
	after := strings.TrimLeft(strings.TrimLeftFunc(ahead, inName), `\`)
	if len(ahead) < longestField && (after == "" || after == `"`) {
		sc.wait(found.start)
	}
	if !strings.HasPrefix(after, `":`) {
		return false
	}
	// A message may quote a value before a colon too, but not after a brace or a comma.
	before := strings.TrimRightFunc(sc.text[:found.start], inName)
	before, quoted := strings.CutSuffix(before, `"`)
	before = strings.TrimRight(before, "\\ \t")
	return quoted && (before == "" || strings.ContainsAny(before[len(before)-1:], "{,\n"))
}
