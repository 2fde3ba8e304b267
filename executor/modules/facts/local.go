package facts

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// localFacts turns a file that cannot be used into a warning, and into the text of its fact.
func (p *probe) localFacts() {
	local := &value.Map{}
	for _, file := range p.list(p.factPath) {
		name, isFact := strings.CutSuffix(file, ".fact")
		if !isFact || strings.HasPrefix(file, ".") {
			continue
		}
		path := filepath.Join(p.factPath, file)
		fact, err := p.localFact(path)
		if err != nil {
			message := fmt.Sprintf("error loading facts from %s: %v", path, err)
			p.warnings = append(p.warnings, message)
			fact = value.Text(message)
		}
		local.Set(name, fact)
	}
	p.facts.Set("local", local)
}

func (p *probe) localFact(path string) (value.Value, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	var data []byte
	switch {
	case !info.Mode().IsRegular():
		err = errors.New("it is not a regular file")
	case info.Mode()&0o100 == 0:
		data, err = os.ReadFile(path)
	default:
		var exit module.Exit
		exit, err = p.node.Run(p.ctx, module.Command{Argv: []string{path}})
		data = exit.Stdout
		if exit.Code != 0 {
			err = fmt.Errorf("it exited with %d: %s", exit.Code, strings.TrimSpace(string(exit.Stderr)))
		}
	}
	if err != nil {
		return nil, err
	}
	text := strings.TrimPrefix(string(data), "\ufeff")
	if fact, err := value.ParseJSON([]byte(text)); err == nil {
		return fact, nil
	}
	return parseINI(text)
}

// parseINI reads what Python's configparser does: names in lower case, values
// as text, indented lines as continuations, and DEFAULT in every section.
func parseINI(text string) (value.Value, error) {
	sections := &value.Map{}
	var section *value.Map
	key, keyIndent := "", 0
	for i, raw := range strings.Split(text, "\n") {
		line := strings.TrimSpace(raw)
		indent := len(raw) - len(strings.TrimLeft(raw, " \t"))
		separator := strings.IndexAny(line, "=:")
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case key != "" && indent > keyIndent:
			section.Set(key, value.Text(section.Text(key)+"\n"+line))
		case line[0] == '[' && strings.HasSuffix(line, "]"):
			section, key = &value.Map{}, ""
			sections.Set(line[1:len(line)-1], section)
		case section == nil || separator <= 0:
			return nil, fmt.Errorf("it is not JSON, and line %d is not INI", i+1)
		default:
			key = strings.ToLower(strings.TrimSpace(line[:separator]))
			keyIndent = indent
			section.Set(key, value.Text(strings.TrimSpace(line[separator+1:])))
		}
	}
	defaults := sections.Map("DEFAULT")
	sections.Delete("DEFAULT")
	for _, name := range sections.Names() {
		sections.Set(name, defaults.Clone().Update(sections.Map(name)))
	}
	return sections, nil
}
