package facts

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// unavailable is what a fact holds when the node does not say.
const unavailable = "NA"

// probe is one collector's view of the node, and what it has found. Whatever
// cannot be read counts as empty: every system lacks some of these files.
type probe struct {
	ctx  context.Context
	node *module.Node
	// root precedes every path, so that a recorded system can stand in for the real one.
	root     string
	factPath string
	facts    *value.Map
	warnings []string
}

func (p *probe) read(path string) string {
	data, _ := os.ReadFile(p.root + path)
	return strings.TrimSpace(string(data))
}

func (p *probe) exists(path string) bool {
	_, err := os.Stat(p.root + path)
	return err == nil
}

func (p *probe) list(dir string) (names []string) {
	entries, _ := os.ReadDir(p.root + dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// linkName returns the last part of what a link points to.
func (p *probe) linkName(path string) string {
	target, err := os.Readlink(p.root + path)
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}

// output runs a program, and returns what it printed if it succeeded.
func (p *probe) output(argv ...string) string {
	exit, err := p.node.Run(p.ctx, module.Command{Argv: argv})
	if err != nil || exit.Code != 0 {
		return ""
	}
	return strings.TrimSpace(string(exit.Stdout) + string(exit.Stderr))
}

func (p *probe) set(name, text string) { p.facts.Set(name, value.Text(text)) }

// settings reads lines of a name, a separator and a value that may be quoted.
func settings(text, separator string) map[string]string {
	found := map[string]string{}
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if name, setting, ok := strings.Cut(line, separator); ok && !strings.HasPrefix(line, "#") {
			found[strings.TrimSpace(name)] = strings.Trim(strings.TrimSpace(setting), `"'`)
		}
	}
	return found
}

// number reads the integer that text starts with, or 0.
func number(text string) value.Int {
	word, _, _ := strings.Cut(text, " ")
	n, _ := strconv.ParseInt(word, 10, 64)
	return value.Int(n)
}

// textMap makes a map of names and texts in turn.
func textMap(pairs ...string) *value.Map {
	m := value.NewMap(len(pairs) / 2)
	for i := 0; i < len(pairs); i += 2 {
		m.Set(pairs[i], value.Text(pairs[i+1]))
	}
	return m
}

func textOrNull(text string) value.Value {
	if text == "" {
		return value.Null{}
	}
	return value.Text(text)
}

// appendTo adds items to the list under name.
func appendTo(m *value.Map, name string, items ...value.Value) {
	current, _ := m.Get(name)
	list, _ := current.(value.List)
	m.Set(name, append(list, items...))
}
