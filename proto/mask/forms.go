package mask

import (
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// largestWithAllForms is the most bytes in a secret that gets every form. A
	// larger one is found as it is, in JSON and in standard base64.
	largestWithAllForms = 256 << 10
	// shortestCore is the fewest base64 characters that tell a secret from chance.
	shortestCore = 5
	// shortestWrapped is the shortest form that is followed across line breaks.
	shortestWrapped = 7
	// shortestJoined is the same for the lines of a secret, run together.
	shortestJoined = 16
	// mostFolds is the most spaces in a secret that is found folded at one of them.
	mostFolds = 12
	// shortestEncoded keeps a secret such as "a" from hiding the number 61.
	shortestEncoded = 3
)

// form is one way in which a secret may be spelled.
type form struct {
	text string
	// word forms match only as whole words.
	word bool
	// wraps lets line breaks and indentation fall anywhere inside.
	wraps bool
	// weak forms are those of an ordinary value.
	weak bool
	// padding is the number of "=" that end this base64 when nothing follows the
	// secret. If there are any, one character comes first that holds the last
	// bits of the secret: tail, when nothing follows.
	padding uint8
	tail    byte
}

func formsOf(secret string) []form {
	short := !longerThan(secret, longestWord)
	word := short || IsOrdinary(secret)
	forms := make([]form, 0, 12)
	add := func(f form) {
		f.wraps = f.wraps && (!f.word || !short) && len(f.text) >= shortestWrapped
		if !slices.Contains(forms, f) {
			forms = append(forms, f)
		}
	}
	add(form{text: secret, word: word, wraps: !strings.ContainsAny(secret, breakStarts) && !isCommonplace(secret)})
	if len(secret) > largestWithAllForms {
		add(form{text: jsonPlain.apply(secret)})
		base64Forms(secret, base64.RawStdEncoding, add)
		return forms
	}

	for _, text := range escapesOf(secret) {
		add(form{text: text, word: word})
	}
	if stripped := withoutHighBits(secret); stripped != secret && !short {
		add(form{text: stripped})
	}
	spellings := []string{secret}
	if lines := linesOf(secret); lines != nil {
		unix := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(secret)
		spellings = append(spellings, unix, strings.ReplaceAll(unix, "\n", "\r\n"))
		for _, text := range append(spellings, strings.ReplaceAll(unix, "\n", "\r")) {
			add(form{text: text, word: word})
			add(form{text: jsonPlain.apply(text), word: word})
		}
		if joined := strings.Join(lines, ""); len(joined) >= shortestJoined {
			add(form{text: joined, wraps: true})
		}
	}
	// YAML folds a long line by putting a line break in place of a space.
	if len(secret) > shortestWrapped && !short && strings.Count(secret, " ") <= mostFolds && len(spellings) == 1 {
		for i := range len(secret) {
			if secret[i] == ' ' {
				add(form{text: secret[:i] + secret[i+1:], wraps: true})
			}
		}
	}
	for _, text := range spellings {
		base64Forms(text, base64.RawStdEncoding, add)
		base64Forms(text, base64.RawURLEncoding, add)
	}
	if len(secret) >= shortestEncoded {
		digits := hex.EncodeToString([]byte(secret))
		add(form{text: digits, word: short, wraps: true})
		add(form{text: strings.ToUpper(digits), word: short, wraps: true})
	}
	return forms
}

// withoutHighBits returns text as od -a reads it.
func withoutHighBits(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return text
	}
	stripped := []byte(text)
	for i := range stripped {
		stripped[i] &^= utf8.RuneSelf
	}
	return string(stripped)
}

// base64Forms gives the characters that the secret alone decides, for each of
// the three places in a group of three bytes where it may start.
func base64Forms(secret string, encoding *base64.Encoding, add func(form)) {
	const bitsPerDigit = 6
	shifted := append(make([]byte, 2, 2+len(secret)), secret...)
	for lead := range 3 {
		data := shifted[2-lead:]
		encoded := encoding.EncodeToString(data)
		first := (lead*8 + bitsPerDigit - 1) / bitsPerDigit
		last := len(data) * 8 / bitsPerDigit
		padding := (3 - len(data)%3) % 3
		switch {
		case last-first >= shortestCore:
			add(form{text: encoded[first:last], wraps: true, padding: uint8(padding), tail: encoded[len(encoded)-1]})
		case lead == 0:
			add(form{text: encoded + "=="[:padding], word: true})
		}
	}
}

// base64Digit returns the value of a character in either alphabet, or -1.
func base64Digit(c byte) int {
	switch {
	case 'A' <= c && c <= 'Z':
		return int(c - 'A')
	case 'a' <= c && c <= 'z':
		return int(c-'a') + 26
	case '0' <= c && c <= '9':
		return int(c-'0') + 52
	case c == '+' || c == '-':
		return 62
	case c == '/' || c == '_':
		return 63
	}
	return -1
}
