package yaml

import (
	"cmp"
	"errors"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value/suggest"
)

func syntaxError(f *source.File, err error) error {
	bad, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return source.Errorf(source.Pos{File: f}, "invalid YAML: %v", err)
	}
	pos := source.Pos{File: f, Line: bad.Mark.Line, Column: bad.Mark.Column}
	if bad.Stage == yaml.ReaderStage {
		return source.Errorf(firstUnreadable(f), "invalid YAML: %s", bad.Message).
			WithHint("save the file as UTF-8, without control characters")
	}
	// What was left open is more use than the place where that was noticed.
	opened := bad.ContextMark
	if opened.Line > 0 &&
		(strings.Contains(bad.ContextMsg, "quoted") || strings.Contains(bad.ContextMsg, "simple key") ||
			f.Line(pos.Line) == "") {
		pos.Line = opened.Line
		pos.Column = opened.Column
	}
	message := strings.TrimSpace(bad.Message + " " + bad.ContextMsg)
	hint := hintFor(f.Line(pos.Line))
	switch {
	case f.Confidential && bad.Stage == yaml.ComposerStage:
		message = "an alias has no anchor"
	case strings.Contains(message, "unknown escape"):
		hint = "inside double quotes a backslash starts an escape: double it, or use single quotes"
	case strings.Contains(message, "block"), strings.Contains(message, "mapping values"):
		hint = cmp.Or(hint, "check that this line is indented like its neighbours")
	}
	return source.Errorf(pos, "invalid YAML: %s", message).WithHint(hint)
}

func firstUnreadable(f *source.File) source.Pos {
	at := strings.IndexFunc(f.Text,
		func(r rune) bool { return r == utf8.RuneError || !printable(r) && r != '\t' && r != '\r' })
	if at < 0 {
		return source.Pos{File: f}
	}
	before := f.Text[:at]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return source.Pos{File: f, Line: strings.Count(before, "\n") + 1, Column: utf8.RuneCountInString(line) + 1}
}

// hintFor names the usual slip that a line shows, if any.
func hintFor(line string) string {
	content := strings.TrimLeft(line, " \t-")
	_, text, isPair := strings.Cut(content, ": ")
	text = strings.TrimSpace(text)
	if !isPair {
		text = content
	}
	switch {
	case strings.Contains(line[:len(line)-len(content)], "\t"):
		return "YAML is indented with spaces, never with tabs"
	case strings.HasPrefix(text, "{{"), strings.HasPrefix(text, "{%"), strings.HasPrefix(content, "{{"):
		return `put quotes around a value that starts with a template: "{{ name }}"`
	case text == "" || text[0] == '{' || text[0] == '[':
		return ""
	case text[0] == '"' || text[0] == '\'':
		if len(text) == 1 || text[len(text)-1] != text[0] || strings.Count(text, text[:1]) > 2 {
			return "a value that starts with a quote must end with that quote: put the other kind around all of it"
		}
	case isPair && (strings.Contains(text, ": ") || strings.HasSuffix(text, ":")):
		return "put quotes around a value that holds a colon and a space"
	case strings.IndexByte("*&%@`", text[0]) >= 0:
		return "put quotes around a value that starts with *, &, %, @ or `"
	}
	return ""
}

func unknownTag(pos source.Pos, tag string) error {
	if pos.File.Confidential {
		return source.Errorf(pos, "a value starts with an unknown YAML tag").
			WithHint(`put quotes around text that starts with "!"`)
	}
	hint := cmp.Or(suggest.Hint(tag, []string{"!unsafe", "!vault"}), `put quotes around text that starts with "!"`)
	return source.Errorf(pos, "the YAML tag %s cannot be used here", tag).WithHint(hint)
}
