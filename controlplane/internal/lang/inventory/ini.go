package inventory

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

var (
	sectionHeader = regexp.MustCompile(`^\[([^:\]\s]+)(?::(\w+))?\]\s*(?:#.*)?$`)
	childLine     = regexp.MustCompile(`^([^:\]\s]+)\s*(?:#.*)?$`)
)

func isComment(line string) bool { return line == "" || line[0] == '#' || line[0] == ';' }

type iniReader struct {
	reader
	current *group
	section string
	// pending holds the groups that have been mentioned, but not yet defined.
	pending map[string][]mention
}

// mention is a line under [parent:children], or a [group:vars] when parent is nil.
type mention struct {
	pos    source.Pos
	parent *group
}

func (r reader) readINI(file *source.File) error {
	ini := iniReader{reader: r, current: r.ungrouped, section: "hosts", pending: map[string][]mention{}}
	pos := source.Pos{File: file}
	for raw := range strings.Lines(file.Text) {
		pos.Line++
		line := strings.TrimSpace(raw)
		if isComment(line) {
			continue
		}
		pos.Column = 1 + utf8.RuneCountInString(raw) - utf8.RuneCountInString(strings.TrimLeftFunc(raw,
			unicode.IsSpace))
		if err := ini.readLine(line, pos); err != nil {
			return source.At(pos, err)
		}
	}
	if len(ini.pending) == 0 {
		return nil
	}
	name := slices.MinFunc(slices.Collect(maps.Keys(ini.pending)), func(a, b string) int {
		return cmp.Compare(ini.pending[a][0].pos.Line, ini.pending[b][0].pos.Line)
	})
	defined := slices.DeleteFunc(slices.Collect(maps.Keys(r.groups)),
		func(name string) bool { return ini.pending[name] != nil })
	return source.Errorf(ini.pending[name][0].pos, "the group %q is not defined", name).
		WithHint(cmp.Or(suggest.Hint(name, defined), "add a section ["+name+"], which may be empty"))
}

func (r *iniReader) readLine(line string, pos source.Pos) error {
	if line[0] == '[' {
		if header := sectionHeader.FindStringSubmatch(line); header != nil {
			return r.startSection(header[1], cmp.Or(header[2], "hosts"), pos)
		}
		if strings.HasSuffix(line, "]") || !strings.Contains(line, "]") {
			return source.Errorf(pos, "this is not a valid section").
				WithHint("write [group], [group:vars] or [group:children], without spaces")
		}
	}
	switch r.section {
	case "vars":
		name, text, found := strings.Cut(line, "=")
		if !found {
			return source.Errorf(pos, "a variable of group %q has no value", r.current.name).
				WithHint("write name=value")
		}
		name, v := strings.TrimSpace(name), literalOrText(strings.TrimSpace(text))
		if name != priorityVar {
			v = r.trust(v, pos)
		}
		return r.current.setVar(name, v)
	case "children":
		return r.readChild(line, pos)
	}
	return r.readHost(line, pos)
}

func (r *iniReader) startSection(name, section string, pos source.Pos) error {
	if !slices.Contains(groupKeys, section) {
		return source.Errorf(pos, "a group has no section %q", section).
			WithHint(cmp.Or(suggest.Hint(section, groupKeys), "write [group], [group:vars] or [group:children]"))
	}
	if section == "vars" && r.groups[name] == nil {
		r.pending[name] = append(r.pending[name], mention{pos: pos})
	}
	r.current = r.group(name)
	r.section = section
	if section == "vars" {
		return nil
	}
	for _, m := range r.pending[name] {
		if m.parent != nil {
			if _, err := m.parent.addChild(r.current); err != nil {
				return source.At(m.pos, err)
			}
		}
	}
	delete(r.pending, name)
	return nil
}

func (r *iniReader) readChild(line string, pos source.Pos) error {
	parts := childLine.FindStringSubmatch(line)
	if parts == nil {
		return source.Errorf(pos, "this is not the name of a group").
			WithHint("list one group on each line under [" + r.current.name + ":children]")
	}
	name := parts[1]
	if r.groups[name] == nil {
		r.pending[name] = append(r.pending[name], mention{pos, r.current})
		return nil
	}
	_, err := r.current.addChild(r.groups[name])
	return err
}

func (r *iniReader) readHost(line string, pos source.Pos) error {
	words, err := splitWords(line, pos)
	if err != nil || len(words) == 0 {
		return err
	}
	name := words[0].text
	if name == "---" || strings.HasSuffix(name, ":") && !isIP(name) {
		return source.Errorf(pos, "this looks like YAML, in an INI inventory").
			WithHint("give the file the extension .yml, or write host or host:port")
	}
	vars := value.NewMap(len(words) - 1)
	for _, w := range words[1:] {
		key, text, found := strings.Cut(w.text, "=")
		if !found {
			return source.Errorf(w.pos, "a variable of host %q has no value", name).
				WithHint("write name=value, with quotes around a value that has spaces")
		}
		vars.Set(key, r.trust(literalOrText(text), w.pos))
	}
	return r.addHosts(r.current, name, vars)
}

type word struct {
	text string
	pos  source.Pos
}

// splitWords splits a line as a shell does, but a # starts a comment even inside a word.
func splitWords(line string, pos source.Pos) ([]word, error) {
	var (
		words   []word
		text    []byte
		start   source.Pos
		quote   rune
		escaped bool
	)
	finish := func() {
		if start.File != nil {
			words = append(words, word{string(text), start})
			text = text[:0]
			start = source.Pos{}
		}
	}
	for _, c := range line {
		bare := quote == 0 && !escaped
		if bare && c == '#' {
			break
		}
		if start.File == nil && !unicode.IsSpace(c) {
			start = pos
		}
		pos.Column++
		switch {
		case escaped:
			escaped = false
			if quote != 0 && c != quote && c != '\\' {
				text = append(text, '\\')
			}
			text = utf8.AppendRune(text, c)
		case c == '\\' && quote != '\'':
			escaped = true
		case bare && unicode.IsSpace(c):
			finish()
		case bare && (c == '"' || c == '\''):
			quote = c
		case !bare && c == quote:
			quote = 0
		default:
			text = utf8.AppendRune(text, c)
		}
	}
	if quote != 0 || escaped {
		return nil, source.Errorf(start, "the line ends inside quotes or after a backslash").
			WithHint("a host and its variables must be on one line")
	}
	finish()
	return words, nil
}
