package files

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value/pyregex"
)

// lineEditor works on lines that still have their newline, as the patterns of playbooks expect.
type lineEditor struct {
	lineArgs
	search, anchor *pyregex.Regexp
}

// lineEdit is the outcome of an edit. Without a message, nothing changed.
type lineEdit struct {
	lines   []string
	message string
	removed int
}

func newLineEditor(node *module.Node, args lineArgs) (e *lineEditor, err error) {
	switch present := args.State == "present"; {
	case args.Backrefs && args.SearchString != nil:
		return nil, errors.New("parameters are mutually exclusive: backrefs|search_string")
	case present && args.Backrefs && args.Regexp == nil:
		return nil, errors.New("regexp is required with backrefs=true")
	case present && args.Line == nil:
		return nil, errors.New("line is required with state=present")
	case args.Line == nil && args.Regexp == nil && args.SearchString == nil:
		return nil, errors.New("one of line, search_string, or regexp is required with state=absent")
	}
	// Playbooks find these whole among a result's warnings.
	const matchesAll = "The %s is an empty string, which will match every line in the file. " +
		"This may have unintended consequences, such as replacing the last line in the file rather than appending.%s"
	if args.Regexp != nil && *args.Regexp == "" {
		node.Warn(matchesAll, "regular expression",
			" If this is desired, use '^' to match every line in the file and avoid this warning.")
	}
	if args.SearchString != nil && *args.SearchString == "" {
		node.Warn(matchesAll, "search string", "")
	}
	e = &lineEditor{lineArgs: args}
	if args.Regexp != nil {
		e.search, err = pyregex.Compile(*args.Regexp, 0)
		if err != nil {
			return nil, fmt.Errorf("regexp: %w", err)
		}
	}
	if anchor := args.InsertAfter + args.InsertBefore; anchor != "" && anchor != "BOF" && args.InsertAfter != "EOF" {
		e.anchor, err = pyregex.Compile(anchor, 0)
		if err != nil {
			return nil, fmt.Errorf("insertafter or insertbefore: %w", err)
		}
	}
	return e, nil
}

func (e *lineEditor) isTheLine(line string) bool { return strings.TrimSuffix(line, "\n") == *e.Line }

// finds reports whether regexp or search_string finds something in line.
func (e *lineEditor) finds(ctx context.Context, line string) (bool, error) {
	if e.SearchString != nil {
		return strings.Contains(line, *e.SearchString), nil
	}
	return matches(ctx, e.search, line)
}

func matches(ctx context.Context, re *pyregex.Regexp, line string) (bool, error) {
	if re == nil || ctx.Err() != nil {
		return false, context.Cause(ctx)
	}
	match, err := re.Search(line)
	return match != nil, err
}

func (e *lineEditor) remove(ctx context.Context, lines []string) (edit lineEdit, err error) {
	byLine := e.search == nil && e.SearchString == nil
	for _, line := range lines {
		found, err := e.finds(ctx, line)
		if err != nil {
			return edit, err
		}
		if !found && (!byLine || !e.isTheLine(line)) {
			edit.lines = append(edit.lines, line)
		}
	}
	edit.removed = len(lines) - len(edit.lines)
	if edit.removed > 0 {
		edit.message = fmt.Sprintf("%d line(s) removed", edit.removed)
	}
	return edit, nil
}

// index returns the last line that passes the test, or under firstmatch the first, or -1.
func (e *lineEditor) index(lines []string, test func(string) (bool, error)) (int, error) {
	order := slices.Backward(lines)
	if e.FirstMatch {
		order = slices.All(lines)
	}
	for i, line := range order {
		if found, err := test(line); found || err != nil {
			return i, err
		}
	}
	return -1, nil
}

func (e *lineEditor) ensure(ctx context.Context, lines []string) (lineEdit, error) {
	at, err := e.index(lines, func(line string) (bool, error) { return e.finds(ctx, line) })
	if err != nil {
		return lineEdit{}, err
	}
	if at >= 0 {
		return e.replace(lines, at)
	}
	anchor, err := e.index(lines, func(line string) (bool, error) { return matches(ctx, e.anchor, line) })
	if err != nil {
		return lineEdit{}, err
	}
	// Under firstmatch, Ansible looks for the line only as far as the one after the anchor.
	searched := lines
	if e.FirstMatch && anchor >= 0 {
		searched = lines[:anchor+1]
		if e.InsertAfter != "" {
			searched = lines[:min(anchor+2, len(lines))]
		}
	}
	for i, line := range slices.Backward(searched) {
		if e.isTheLine(line) {
			return put(lines, i, *e.Line), nil
		}
	}
	if e.Backrefs {
		return lineEdit{lines: lines}, nil
	}
	at = anchor
	switch {
	case e.InsertAfter == "BOF" || e.InsertBefore == "BOF":
		at = 0
	case anchor < 0:
		at = len(lines)
	case e.InsertAfter != "":
		at++
	}
	if at > 0 && !strings.HasSuffix(lines[at-1], "\n") {
		lines[at-1] += "\n"
	}
	return lineEdit{lines: slices.Insert(lines, at, *e.Line+"\n"), message: "line added"}, nil
}

func (e *lineEditor) replace(lines []string, at int) (lineEdit, error) {
	if !e.Backrefs {
		return put(lines, at, *e.Line), nil
	}
	match, err := e.search.Search(lines[at])
	if err != nil {
		return lineEdit{}, err
	}
	line, err := match.Expand(*e.Line)
	if err != nil {
		return lineEdit{}, fmt.Errorf("line: %w", err)
	}
	return put(lines, at, line), nil
}

func put(lines []string, at int, line string) lineEdit {
	if !strings.HasSuffix(line, "\n") {
		line += "\n"
	}
	if lines[at] == line {
		return lineEdit{lines: lines}
	}
	lines[at] = line
	return lineEdit{lines: lines, message: "line replaced"}
}
