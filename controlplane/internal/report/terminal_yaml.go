package report

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// formatted writes a result as it follows the arrow. In JSON it takes several lines only if it is spread.
func (o Options) formatted(values *value.Map, spread bool) string {
	indent := cmp.Or(max(o.Indent, 0), 4)
	if !o.YAML || o.OneLine {
		if o.Pretty != nil {
			spread = *o.Pretty
		}
		format := value.JSONFormat{SortKeys: true, Multiline: spread && !o.OneLine, Indent: strings.Repeat(" ", indent)}
		return string(format.Append(nil, values))
	}
	format := yaml.Format{Indent: indent, Flow: yaml.FlowNever, SortKeys: true, Blocks: true}
	var shown value.Value = values
	if o.Pretty == nil || *o.Pretty {
		shown = value.MapLeaves(withoutLines(values), readable)
	}
	text := strings.TrimSuffix(format.Emit(shown), "\n")
	return strings.ReplaceAll("\n"+text, "\n", "\n    ")
}

// withoutLines leaves out the lists that repeat a command's output.
func withoutLines(values *value.Map) *value.Map {
	values = values.Clone()
	for _, name := range []string{"stdout", "stderr"} {
		if values.Has(name) && values.Has(name+"_lines") {
			values.Set(name+"_lines", value.Text("<omitted>"))
		}
	}
	return values
}

// readable gives up what would keep text of several lines from being written as a block.
func readable(v value.Value) value.Value {
	text, isText := value.AsText(v)
	if !isText || !strings.Contains(string(text), "\n") {
		return v
	}
	lines := strings.Split(strings.TrimRightFunc(string(text), unicode.IsSpace), "\n")
	for i, line := range lines {
		lines[i] = readableLine(line)
	}
	return value.Text(strings.Join(lines, "\n"))
}

// readableLine expands tabs, and spells out control codes: dropping one could join two pieces into a secret.
func readableLine(line string) string {
	const tabWidth = 8
	var out []rune
	for _, r := range Neutralise(strings.TrimRightFunc(line, unicode.IsSpace)) {
		if r == '\t' {
			out = append(out, []rune(strings.Repeat(" ", tabWidth-len(out)%tabWidth))...)
		} else {
			out = append(out, r)
		}
	}
	return string(out)
}
