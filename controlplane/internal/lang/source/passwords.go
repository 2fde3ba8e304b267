package source

import (
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/mask"
)

// A faulty file has given no variables, so its connection passwords are known only by how they are written.
var (
	passwordName = regexp.MustCompile(`\bansible_(?:\w+_)?pass(?:word)?["']?\s*[=:]\s*`)
	quotedValue  = regexp.MustCompile(`^(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')[^\s,}]*`)
	// A value that lacks its closing quote, or that needed quotes, goes on until the next variable.
	nextVariable = regexp.MustCompile(`\s+(?:\w+=|ansible_)|,\s+["']?\w+["']?:\s`)
	indirect     = regexp.MustCompile(`^["']?\{\{|^!vault|^= `)
)

// hidePasswords hides the values that line gives to ansible_password and its kin, and returns them.
func hidePasswords(line string) (hidden string, passwords []string) {
	for _, found := range slices.Backward(passwordName.FindAllStringIndex(line, -1)) {
		rest := line[found[1]:]
		password := quotedValue.FindString(rest)
		if password == "" {
			password = nextVariable.Split(rest, 2)[0]
		}
		if password != "" && !indirect.MatchString(password) {
			passwords = append(passwords, password)
			line = line[:found[1]] + mask.Placeholder + rest[len(password):]
		}
	}
	return line, passwords
}

// withoutPasswords hides, in what is said about the line at p, the passwords that stand on it.
func (p Pos) withoutPasswords(message string) string {
	if p.File == nil {
		return message
	}
	_, passwords := hidePasswords(p.File.Line(p.Line))
	if passwords == nil {
		return message
	}
	known := mask.NewSet()
	for _, password := range passwords {
		// YAML takes what follows * or ! for an alias or a tag, and names it.
		known.Add(strings.Trim(password, `"'*&!`))
	}
	return known.Name(message).String()
}
