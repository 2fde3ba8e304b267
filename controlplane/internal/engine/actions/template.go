package actions

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/ianaindex"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type templateArgs struct {
	Src            string     `arg:"src,required" doc:"The template, looked for under templates/."`
	Dest           string     `arg:"dest,required" doc:"Where the rendered file goes."`
	Newline        string     `arg:"newline_sequence" default:"\\n" doc:"The line ending to write: \\n, \\r or \\r\\n."`
	TrimBlocks     bool       `arg:"trim_blocks" default:"true" doc:"Drop the line break after a {% statement %}."`
	LstripBlocks   bool       `arg:"lstrip_blocks" default:"false" doc:"Drop the indentation before a {% statement %}."`
	VariableStart  string     `arg:"variable_start_string" doc:"Replaces {{."`
	VariableEnd    string     `arg:"variable_end_string" doc:"Replaces }}."`
	BlockStart     string     `arg:"block_start_string" doc:"Replaces {%."`
	BlockEnd       string     `arg:"block_end_string" doc:"Replaces %}."`
	CommentStart   string     `arg:"comment_start_string" doc:"Replaces {#."`
	CommentEnd     string     `arg:"comment_end_string" doc:"Replaces #}."`
	OutputEncoding string     `arg:"output_encoding" default:"utf-8" doc:"The character set to write."`
	Rest           *value.Map `arg:",rest" of:"copy"`
}

func templateEntry() catalog.Entry {
	doc := module.Doc{
		Summary:  "Render a Jinja template on the control plane, and put the result on the node as copy does.",
		Examples: "- template: {src: nginx.conf.j2, dest: /etc/nginx/nginx.conf, mode: \"0644\", validate: nginx -t -c %s}\n  notify: reload nginx\n",
	}
	e := entry("template", doc, catalog.Traits{CarriesGuards: true, OneCall: true, SearchDirectory: "templates"},
		template)
	e.Observable = true
	e.Without = []string{"content", "remote_src", "decrypt", "local_follow", "checksum"}
	return e
}

var newlineEscapes = strings.NewReplacer(`\n`, "\n", `\r`, "\r")

func template(ctx context.Context, engine Engine, _ action.Invocation, args templateArgs) (action.Result, error) {
	newline := newlineEscapes.Replace(args.Newline)
	if newline != "\n" && newline != "\r" && newline != "\r\n" {
		return action.Result{}, fmt.Errorf(`newline_sequence must be one of \n, \r, \r\n, not %q`, args.Newline)
	}
	syntax := jinja.Syntax{
		VariableStart: args.VariableStart,
		VariableEnd:   args.VariableEnd,
		BlockStart:    args.BlockStart,
		BlockEnd:      args.BlockEnd,
		CommentStart:  args.CommentStart,
		CommentEnd:    args.CommentEnd,
		TrimBlocks:    args.TrimBlocks,
		LstripBlocks:  args.LstripBlocks,
	}
	if newline != "\n" {
		syntax.Newline = newline
	}
	text, err := engine.RenderFile(ctx, args.Src, syntax,
		value.NewMap(1).Set("template_destpath", value.Text(args.Dest)))
	if err != nil {
		return action.Result{}, err
	}
	data, err := encode(text, args.OutputEncoding)
	if err != nil {
		return action.Result{}, err
	}
	call := args.Rest.Set("dest", value.Text(args.Dest)).Set("_original_basename", value.Text(filepath.Base(args.Src)))
	if call.Text("mode") == "preserve" {
		path, _ := engine.FindFile(ctx, "templates", args.Src) // It has just been rendered.
		info, err := os.Stat(path)
		if err != nil {
			return action.Result{}, err
		}
		call = preserving(call, info)
	}
	return send(ctx, engine, call, &action.Content{Data: data})
}

func encode(text, name string) ([]byte, error) {
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	if name == "utf-8" || name == "utf8" {
		return []byte(text), nil
	}
	// Python's spellings, as the registry has them.
	registered := strings.NewReplacer("latin-", "latin", "-le", "le", "-be", "be", "cp125", "windows-125", "iso8859",
		"iso-8859").
		Replace(name)
	if name == "ascii" {
		registered = "us-ascii"
	}
	encoding, err := ianaindex.IANA.Encoding(registered)
	if err != nil || encoding == nil {
		return nil, fmt.Errorf("output_encoding %q is unknown; use a name such as utf-8, latin1 or utf-16le", name)
	}
	data, err := encoding.NewEncoder().Bytes([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("the rendered text cannot be written in %s: %w", name, err)
	}
	return data, nil
}
