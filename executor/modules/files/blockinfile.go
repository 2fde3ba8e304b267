package files

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/pyregex"
)

type blockArgs struct {
	Path           string  `arg:"path,required,path" alias:"dest,destfile,name" doc:"The file to edit, of at most 64 MiB. A link is followed."`
	State          string  `arg:"state" default:"present" choices:"absent,present" doc:"Whether the block must be there."`
	Block          string  `arg:"block" alias:"content" doc:"The text between the markers. Without any, the block is removed."`
	Marker         string  `arg:"marker" default:"# {mark} ANSIBLE MANAGED BLOCK" doc:"The line before and after the block. {mark} stands for marker_begin or marker_end."`
	MarkerBegin    string  `arg:"marker_begin" default:"BEGIN" doc:"The {mark} of the first marker."`
	MarkerEnd      string  `arg:"marker_end" default:"END" doc:"The {mark} of the second marker."`
	InsertAfter    *string `arg:"insertafter" exclusive:"anchor" doc:"A new block goes after the last line that matches this expression. EOF, or no match, means the end. With (?m) it may span lines, and the first match counts."`
	InsertBefore   *string `arg:"insertbefore" exclusive:"anchor" doc:"As insertafter, but before the match. BOF means the start."`
	PrependNewline bool    `arg:"prepend_newline" default:"false" doc:"Keep a blank line before the block, unless it starts the file."`
	AppendNewline  bool    `arg:"append_newline" default:"false" doc:"Keep a blank line after the block, unless it ends the file."`
	Create         bool    `arg:"create" default:"false" doc:"Make the file, and its directories, if it does not exist."`
	Encoding       string  `arg:"encoding" default:"utf-8" doc:"The character set of the file: utf-8, utf-16, or a single-byte one such as latin-1."`
	replace.Options
	fsattr.Args
}

// BlockInFile returns the blockinfile module.
func BlockInFile() module.Module {
	return module.New("blockinfile", planBlock).Documented(module.Doc{
		Summary: "Keep several lines between two marker lines of a text file. The other lines keep their endings.",
		Examples: `- name: Let the backup user in with a key only
  blockinfile:
    path: /etc/ssh/sshd_config
    marker: "# {mark} backup"
    block: |
      Match User backup
        PasswordAuthentication no
`,
		Returns: editReturns("Block inserted or Block removed"),
	})
}

func planBlock(ctx context.Context, node *module.Node, args blockArgs) (plan module.Plan, err error) {
	file, err := openText(ctx, node, args.Path, args.Encoding, args.Options, args.Args)
	switch {
	case err != nil:
		return plan, err
	case !file.Old.Exists() && !args.Create:
		return plan, file.absent("Path %s does not exist !")
	case !file.Old.Exists() && args.State == "absent":
		return plan.Returning(value.NewMap(1).Set("msg", value.Text("File "+args.Path+" not present"))), nil
	}
	if args.State == "absent" {
		args.Block = ""
	}
	file.supplied = args.Block
	after, err := args.edit(ctx, slices.Collect(strings.Lines(file.written)))
	if err != nil {
		return plan, err
	}
	var message string
	switch {
	case !file.Old.Exists():
		message = "File created"
	case withLF(after) == file.text:
	case args.Block == "":
		message = "Block removed"
	default:
		message = "Block inserted"
	}
	file.shapeDiff = bothDiffs
	return file.plan(ctx, after, message, file.reportBackup)
}

func (a blockArgs) edit(ctx context.Context, lines []string) (edited string, err error) {
	begin := strings.ReplaceAll(a.Marker, "{mark}", a.MarkerBegin) + "\n"
	end := strings.ReplaceAll(a.Marker, "{mark}", a.MarkerEnd) + "\n"
	at, last := -1, -1
	for i, line := range lines {
		line = terminated(withLF(line))
		if line == begin {
			at = i
		}
		if line == end {
			last = i
		}
	}
	if at >= 0 && last >= 0 {
		at, last = min(at, last), max(at, last)
		lines = slices.Delete(lines, at, last+1)
	} else {
		at, err = a.place(ctx, lines)
		if err != nil {
			return "", err
		}
	}
	if at > 0 {
		lines[at-1] = terminated(lines[at-1])
	}
	var block string
	if a.Block != "" {
		block = begin + terminated(a.Block) + end
	}
	if a.State == "present" && a.PrependNewline && at > 0 && withLF(lines[at-1]) != "\n" {
		block = "\n" + block
	}
	if a.State == "present" && a.AppendNewline && at < len(lines) && withLF(lines[at]) != "\n" {
		block += "\n"
	}
	return strings.Join(slices.Insert(lines, at, block), ""), nil
}

var multilineFlag = regexp.MustCompile(`^\(\?[a-zA-Z]*m[a-zA-Z]*\)`)

// place returns the index of the line before which a new block goes.
func (a blockArgs) place(ctx context.Context, lines []string) (int, error) {
	pattern, step := a.InsertAfter, 1
	if pattern == nil {
		pattern, step = a.InsertBefore, 0
	}
	switch {
	case pattern == nil, step == 1 && *pattern == "EOF":
		return len(lines), nil
	case step == 0 && *pattern == "BOF":
		return 0, nil
	}
	anchor, err := pyregex.Compile(*pattern, 0)
	if err != nil {
		return 0, fmt.Errorf("insertafter or insertbefore: %w", err)
	}
	if multilineFlag.MatchString(*pattern) {
		text := withLF(strings.Join(lines, ""))
		match, err := anchor.Search(text)
		if match == nil {
			return len(lines), err
		}
		offset, end := match.Span(0)
		if step == 1 {
			offset = end
		}
		return min(strings.Count(text[:offset], "\n")+step, len(lines)), nil
	}
	for i, line := range slices.Backward(lines) {
		if found, err := matches(ctx, anchor, withLF(line)); found || err != nil {
			return i + step, err
		}
	}
	return len(lines), nil
}
