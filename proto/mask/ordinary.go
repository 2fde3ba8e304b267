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
	// longestAbbreviation is the most letters in a word that needs no vowel, such as https.
	longestAbbreviation = 5
	// mostConsonants in a row tell random letters from a word.
	mostConsonants = 4
)

// IsOrdinary reports whether text is a value that also turns up by chance: a word, a small number,
// a name of a few of those such as www-data or python3, or a host name, address or path.
// As a secret it is weak: it is masked in free text, and not in names or keys.
//
// The answer depends on the text alone, so it is the same in every process.
func IsOrdinary(text string) bool {
	text = strings.TrimSpace(text)
	return isCommonplace(text) || isName(text)
}

// isCommonplace reports whether an ordinary value is unlikely to be a password, where nothing says that it is one.
// Names are not: python3 and www-data are spelled as hunter2 and blue-falcon are.
func isCommonplace(text string) bool {
	return isMarker(text) || isWord(text) || isSmallNumber(text) || isLocation(text) || isNumberedName(text)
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

func isSmallNumber(text string) bool {
	return len(text) <= longestOrdinaryNumber && isMadeOf(text, digits)
}

// labelsOf cuts a name or a location at its punctuation. It gives nil unless each label is ordinary.
func labelsOf(text, punctuation string) (labels []string) {
	const longest = 200
	if len(text) > longest {
		return nil
	}
	for label := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(punctuation, r) }) {
		if !isLabel(label) {
			return nil
		}
		labels = append(labels, label)
	}
	return labels
}

// isLabel reports whether text is a small number, a word that may end in a count, or as short as k8s and 1a.
func isLabel(text string) bool {
	const longestCount, longestMixed = 3, 3
	word := strings.TrimRight(text, digits)
	isTiny := len(text) <= longestMixed && isMadeOf(text, digits+"abcdefghijklmnopqrstuvwxyz")
	return isTiny || isSmallNumber(text) || len(text)-len(word) <= longestCount && isWord(word)
}

// isName reports whether text has too few words for a passphrase, and too few digits for a code.
func isName(text string) bool {
	const mostLabels, mostWords, mostDigits, longestNumber = 6, 3, 4, 3
	labels := labelsOf(withoutPort(text), "-_./:")
	var words []string
	digitCount := 0
	for _, label := range labels {
		word := strings.TrimRight(label, digits)
		number := len(label) - len(word)
		if number > longestNumber {
			return false
		}
		digitCount += number
		if word != "" {
			words = append(words, word)
		}
	}
	if len(text) >= shortestPiece && slices.ContainsFunc(words, NamesPassword) { // As in example-db-password.
		return false
	}
	return len(words) > 0 && len(labels) <= mostLabels && digitCount <= mostDigits &&
		len(words) <= mostWords && countLong(words) < fewestInPassphrase
}

func withoutPort(text string) string {
	host, port, _ := strings.Cut(text, ":")
	if isSmallNumber(port) {
		return host
	}
	return text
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
	spoken := mostInARow <= mostConsonants || letters <= longestAbbreviation
	return letters > 0 && letters <= longestOrdinaryWord && oneCase && spoken
}

// isLocation reports whether text is a path, a URL without a login, a mail address,
// a host name, an IP address or a version, with only ordinary labels.
func isLocation(text string) bool {
	return isLaidOutAsLocation(text) && labelsOf(text, "./-_:@~") != nil
}

func isLaidOutAsLocation(text string) bool {
	if _, rest, isURL := strings.Cut(text, "://"); isURL {
		return !strings.Contains(rest, "@")
	}
	if strings.HasPrefix(strings.TrimLeft(text, ".~"), "/") {
		return true
	}
	login, _, hasLogin := strings.Cut(text, "@")
	if hasLogin && strings.Contains(login, ":") {
		return false
	}
	host, _, _ := strings.Cut(text, "/")
	host = strings.TrimSuffix(withoutPort(host), ".")
	dot := strings.LastIndexByte(host, '.')
	return dot >= 0 && (isMadeOf(host, digits+".") || isTopLevelDomain(host[dot+1:]) && host == strings.ToLower(host))
}

// isTopLevelDomain knows the countries and the usual others. The full list has hundreds
// of plain words, each of which would make a host name of a passphrase with dots.
func isTopLevelDomain(label string) bool {
	const country = 2
	switch label {
	case "com", "org", "net", "edu", "gov", "mil", "int", "info", "biz", "dev", "app", "cloud", "tech", "xyz", "arpa",
		"local", "localdomain", "localhost", "internal", "intern", "intra", "intranet", "private", "lan", "home",
		"corp", "lab", "svc", "consul", "test", "example", "invalid":
		return true
	}
	return len(label) == country && isWord(label)
}

// isNumberedName reports whether text is a name that is laid out as eu-west-1 and db-prod-01 are.
func isNumberedName(text string) bool {
	stem := strings.TrimRight(text, digits)
	number := len(text) - len(stem)
	return len(text) <= longestOrdinaryWord && number > 0 && number <= 2 &&
		strings.HasSuffix(stem, "-") && text == strings.ToLower(text) && isName(text)
}

// isStructure reports whether a weak secret stands in structure: in a name as the
// project wrote it, in a timestamp, as a file's mode, or in the name of a field of JSON.
func (sc *scan) isStructure(found span) bool {
	const longestField = 64
	if strings.Contains(sc.written, sc.text[found.start:found.end]) || sc.inTimestamp(found) {
		return true
	}
	if strings.HasSuffix(sc.text[:found.start], `"mode": "`) && isFileMode(sc.text[found.start:found.end]) {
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

func isFileMode(text string) bool {
	return len(text) == len("0644") && text[0] == '0' && isMadeOf(text, "01234567")
}
