package archives

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	escapeOrSpecial = regexp.MustCompile(`\\.|[(){}+?|]`)
	sedReference    = regexp.MustCompile(`\\.|[&$]`)
)

// addTransforms reads tar's s/pattern/replacement/flags, several of which may be joined by semicolons.
func (o *options) addTransforms(script string) error {
	for rest := script; rest != ""; {
		malformed := fmt.Errorf("--transform %q is not of the form s/pattern/replacement/, with the flags g, i or x",
			script)
		if len(rest) < 2 || rest[0] != 's' {
			return malformed
		}
		delimiter := rest[1]
		pattern, tail, _ := cutUnescaped(rest[2:], delimiter)
		replacement, tail, closed := cutUnescaped(tail, delimiter)
		var flags string
		flags, rest, _ = strings.Cut(tail, ";")
		if !closed || strings.Trim(flags, "gixS") != "" {
			return malformed
		}
		if !strings.Contains(flags, "x") {
			pattern = escapeOrSpecial.ReplaceAllStringFunc(pattern, fromBasic)
		}
		if strings.Contains(flags, "i") {
			pattern = "(?i)" + pattern
		}
		compiled, err := regexp.Compile(pattern)
		if err != nil {
			return fmt.Errorf("--transform: %w", err)
		}
		compiled.Longest()
		o.transforms = append(o.transforms, substitution(compiled,
			sedReference.ReplaceAllStringFunc(replacement, fromSed), strings.Contains(flags, "g")))
	}
	return nil
}

func cutUnescaped(text string, delimiter byte) (before, after string, found bool) {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case delimiter:
			return text[:i], text[i+1:], true
		case '\\':
			i++
		}
	}
	return text, "", false
}

// fromBasic swaps the characters that a basic expression escapes to make special.
func fromBasic(piece string) string {
	switch {
	case len(piece) == 1:
		return `\` + piece
	case strings.ContainsAny(piece[1:], "(){}+?|"):
		return piece[1:]
	}
	return piece
}

func fromSed(piece string) string {
	switch last := piece[len(piece)-1]; {
	case piece == "&":
		return "${0}"
	case last == '$':
		return "$$"
	case '0' <= last && last <= '9':
		return "${" + piece[1:] + "}"
	}
	return piece[1:]
}

func substitution(pattern *regexp.Regexp, replacement string, global bool) func(string) string {
	return func(name string) string {
		if global {
			return pattern.ReplaceAllString(name, replacement)
		}
		match := pattern.FindStringSubmatchIndex(name)
		if match == nil {
			return name
		}
		return name[:match[0]] + string(pattern.ExpandString(nil, replacement, name, match)) + name[match[1]:]
	}
}
