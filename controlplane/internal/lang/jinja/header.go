package jinja

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

const headerPrefix = "#jinja2:"

// Syntax is how a template is written. Empty strings mean the defaults.
type Syntax struct {
	VariableStart, VariableEnd, BlockStart, BlockEnd, CommentStart, CommentEnd, Newline string
	LineStatement, LineComment                                                          string
	TrimBlocks, LstripBlocks                                                            bool
	// Included is set for a template that another one includes, imports or extends. There a header is just text.
	Included bool
}

// DefaultSyntax is Ansible's: the usual delimiters, and trim_blocks.
func DefaultSyntax() Syntax { return Syntax{TrimBlocks: true} }

func (s Syntax) options() syntax.Options {
	return syntax.Options{
		VariableStart: cmp.Or(s.VariableStart, "{{"), VariableEnd: cmp.Or(s.VariableEnd, "}}"),
		BlockStart: cmp.Or(s.BlockStart, "{%"), BlockEnd: cmp.Or(s.BlockEnd, "%}"),
		CommentStart: cmp.Or(s.CommentStart, "{#"), CommentEnd: cmp.Or(s.CommentEnd, "#}"),
		Newline: cmp.Or(s.Newline, "\n"), TrimBlocks: s.TrimBlocks, LstripBlocks: s.LstripBlocks,
		LineStatement: s.LineStatement, LineComment: s.LineComment,
	}
}

// withHeader applies the first line of text, and says where the second starts.
func (s Syntax) withHeader(text string) (Syntax, int, *syntax.Error) {
	line, _, found := strings.Cut(text, "\n")
	if !found {
		return s, 0, &syntax.Error{Message: "the #jinja2: header needs a line of its own"}
	}
	settings := map[string]any{
		"variable_start_string": &s.VariableStart, "variable_end_string": &s.VariableEnd,
		"block_start_string": &s.BlockStart, "block_end_string": &s.BlockEnd,
		"comment_start_string": &s.CommentStart, "comment_end_string": &s.CommentEnd,
		"newline_sequence": &s.Newline, "trim_blocks": &s.TrimBlocks, "lstrip_blocks": &s.LstripBlocks,
		"line_statement_prefix": &s.LineStatement, "line_comment_prefix": &s.LineComment,
		// Ansible keeps the last newline either way.
		"keep_trailing_newline": new(bool),
	}
	for pair := range strings.SplitSeq(line[len(headerPrefix):], ",") {
		name, written, _ := strings.Cut(pair, ":")
		name = strings.TrimSpace(name)
		bad := &syntax.Error{
			At:      strings.Index(line, name),
			Message: fmt.Sprintf("the header gives %s a value that it cannot take", name),
		}
		tree, err := syntax.Parse(written, 0, DefaultSyntax().options(), syntax.Bare)
		var given value.Value
		if err == nil {
			given = tree.Body[0].X.Value
		}
		switch setting := settings[name].(type) {
		case *bool:
			*setting = value.Truthy(given)
			bad.Hint = "write True or False"
		case *string:
			if _, isText := given.(value.Text); !isText {
				given = nil
				bad.Hint = "put quotes around it"
			}
			*setting = value.String(given)
		default:
			given = nil
			bad.Message = fmt.Sprintf("the #jinja2: header has no setting %q", name)
			bad.Hint = suggest.Hint(name, slices.Collect(maps.Keys(settings)))
		}
		if given == nil {
			return s, 0, bad
		}
	}
	return s, len(line) + 1, nil
}
