package mask

import (
	"slices"
	"strings"
)

// Name masks the name of a group, a play, a task or a module, as the project writes it.
// Weak secrets stay readable in it.
func (s *Set) Name(name string) Text { return s.Rendered(name, name) }

// Rendered masks a name that a template made. Only the weak secrets that stand in the template stay readable.
func (s *Set) Rendered(name, template string) Text {
	return Text{s.cover(name, s.findBeside(name, template), Placeholder)}
}

// Host is [Set.Name] for a host. A name such as db-primary is too like a password to be
// an ordinary value, but where it names a host it is shown, even if a vault holds it too.
func (s *Set) Host(name string) Text {
	const mostWords, longestNumber = 4, 3
	label, domain, _ := strings.Cut(name, ".")
	words := strings.FieldsFunc(label, func(r rune) bool { return r == '-' || r == '_' })
	isOdd := func(word string) bool {
		letters := strings.TrimRight(word, digits)
		return len(word)-len(letters) > longestNumber || letters != "" && !isWord(letters)
	}
	plain := len(words) <= mostWords && !slices.ContainsFunc(words, isOdd) && (domain == "" || IsOrdinary(domain))
	if plain && name == strings.ToLower(name) {
		return Text{name}
	}
	return s.Name(name)
}

// Exposed reports whether text holds a secret that is not weak. A weak one may be there by chance.
func (s *Set) Exposed(text string) bool {
	return slices.ContainsFunc(s.In(text), func(secret string) bool { return !IsOrdinary(secret) })
}
