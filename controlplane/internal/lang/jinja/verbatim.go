package jinja

import (
	"cmp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
)

// isVerbatim reports whether t is a file with CRs and without any tag. Ansible does not give one to Jinja, which would
// change its line endings.
func (t *Template) isVerbatim() bool {
	if t.dialect != syntax.File || !strings.Contains(t.text, "\r") || cmp.Or(t.style.Newline, "\n") != "\n" {
		return false
	}
	marks := []string{
		headerPrefix,
		cmp.Or(t.style.VariableStart, "{{"),
		cmp.Or(t.style.BlockStart, "{%"),
		cmp.Or(t.style.CommentStart, "{#"),
	}
	return !slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(t.text, mark) })
}
