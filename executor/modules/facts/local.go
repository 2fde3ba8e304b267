package facts

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/proto/configparser"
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
			p.warnings = append(p.warnings, err.Error())
			fact = value.Text(err.Error())
		}
		local.Set(name, fact)
	}
	p.facts.Set("local", local)
}

// localFact starts each error as Ansible does, since the error becomes the fact.
//
//nolint:staticcheck // Hence the capitals.
func (p *probe) localFact(path string) (value.Value, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("Could not stat fact (%s): %w", path, err)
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
			stderr := strings.TrimSpace(string(exit.Stderr))
			return nil, fmt.Errorf("Failure executing fact script (%s), rc: %d, err: %s", path, exit.Code, stderr)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("error loading facts from %s: %w", path, err)
	}
	text := strings.TrimPrefix(string(data), "\ufeff")
	if fact, err := value.ParseJSON([]byte(text)); err == nil {
		return fact, nil
	}
	fact, err := parseINI(text)
	if err != nil {
		return nil, fmt.Errorf("error loading facts as ini or JSON from %s: %w", path, err)
	}
	return fact, nil
}

func parseINI(text string) (value.Value, error) {
	var dialect configparser.Dialect
	sections, err := dialect.Parse(text)
	if err != nil {
		return nil, err
	}
	sections.Delete(configparser.Defaults)
	for _, name := range sections.Names() {
		written := sections.Map(name)
		filled := value.NewMap(written.Len())
		for key, v := range written.All() {
			v, err = dialect.Interpolate(written, v)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
			filled.Set(key, v)
		}
		sections.Set(name, filled)
	}
	return sections, nil
}
