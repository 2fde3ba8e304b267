package mask

import (
	"slices"
	"strings"
	"unicode"
)

// A variant is what a program makes of a password by accident. One that reaches a
// shell unquoted is cut up, and the shell's errors quote the fragments.

const (
	// mostVaried is the most secrets that get their variants at once. Short patterns slow every search.
	mostVaried = 1000

	shellSeparators = " \t&|;<>()`{}"
	shellQuotes     = `'"\`
)

// Sending has the variants of a secret masked however many secrets there are, since it is about to reach a node.
func (s *Set) Sending(secret string) {
	if s.base != nil {
		return
	}
	s.mu.RLock()
	done := s.varied[secret]
	s.mu.RUnlock()
	if done {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addVariants(secret, partsOf(secret))
}

// addVariants makes each variant its own owner, so that a node that is sent one is not told the secret.
func (s *Set) addVariants(secret string, parts []string) {
	if s.varied == nil {
		s.varied = map[string]bool{}
	}
	for _, entry := range append([]string{secret}, parts...) {
		if s.varied[entry] {
			continue
		}
		s.varied[entry] = true
		for _, variant := range variantsOf(entry) {
			s.matcher.add(variant, []form{variantForm(variant)})
		}
	}
}

func variantsOf(entry string) []string {
	const longest = 256
	if len(entry) > longest || !longerThan(entry, longestWord) || !isOneValue(entry) || IsOrdinary(entry) {
		return nil
	}
	return append(fragmentsOf(entry), respellingsOf(entry)...)
}

// respellingsOf returns a password in one case, and a passphrase without its separators.
func respellingsOf(secret string) []string {
	spellings := []string{strings.ToLower(secret), strings.ToUpper(secret)}
	if words := passphraseWords(secret); words != nil {
		spellings = append(spellings, strings.Join(words, ""))
	}
	return slices.DeleteFunc(spellings, func(text string) bool { return text == secret || IsOrdinary(text) })
}

// fragmentsOf returns the parts of a password between the characters that
// are special to a shell, and the words that a shell makes of it. Ordinary text is left out.
func fragmentsOf(entry string) []string {
	const special = shellSeparators + shellQuotes + "$"
	if !strings.ContainsAny(entry, special) {
		return nil
	}
	isOptions := strings.HasPrefix(entry, "-") && strings.Contains(entry, " -")
	if isOptions || strings.Contains(entry, "{{ ") { // These and templates are made of names that other text has too.
		return nil
	}
	var fragments []string
	for _, field := range slices.Concat(fieldsOf(entry, special), fieldsOf(expanded(entry), shellSeparators)) {
		field = strings.TrimFunc(field, func(r rune) bool { return !isWordRune(r) })
		tells := longerThan(field, shortestImplicit-1) && strings.ContainsFunc(field, unicode.IsLetter)
		if tells && labelsOf(field, "-_./:@',") == nil && !slices.Contains(fragments, field) {
			fragments = append(fragments, field)
		}
	}
	return fragments
}

func variantForm(variant string) form {
	return form{text: variant, word: !longerThan(variant, longestWord)}
}

func fieldsOf(text, separators string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) })
}

// expanded returns text without its quotes, and without what a shell takes for variables that are not set.
func expanded(text string) string {
	var out []byte
	for at := 0; at < len(text); at++ {
		switch c := text[at]; {
		case c == '$' && at+1 < len(text) && isDigit(text[at+1]):
			at++
		case c == '$':
			for at+1 < len(text) && (isAlphanumeric(text[at+1]) || text[at+1] == '_') {
				at++
			}
		case strings.IndexByte(shellQuotes, c) < 0:
			out = append(out, c)
		}
	}
	return string(out)
}
