package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/proto/value"
)

// replyFormat is the --output flag of a command that shows a server's reply.
type replyFormat struct{ json bool }

func (f *replyFormat) bind(flags *pflag.FlagSet) { flags.Var(f, "output", "text or json") }
func (f *replyFormat) Type() string              { return "FORMAT" }

func (f *replyFormat) String() string {
	if f.json {
		return "json"
	}
	return "text"
}

func (f *replyFormat) Set(text string) error {
	f.json = text == "json"
	if !f.json && text != "text" {
		return errors.New("it must be text or json")
	}
	return nil
}

// replyValue gives a reply the field names of its schema.
func replyValue(reply proto.Message) (value.Value, error) {
	text, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(reply)
	if err != nil {
		return nil, err
	}
	return value.ParseJSON(text)
}

func (a *app) showValue(v value.Value) error {
	_, err := fmt.Fprintf(a.stdout, "%s\n", value.JSONFormat{}.Append(nil, v))
	return err
}

// showReply prints a reply as JSON, or else the rows as a table.
func (a *app) showReply(format *replyFormat, reply proto.Message, rows [][]string) error {
	if format.json {
		v, err := replyValue(reply)
		if err != nil {
			return err
		}
		return a.showValue(v)
	}
	return writeTable(a.stdout, rows)
}

// writeTable gives each row one line.
func writeTable(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// printable quotes text that could steer the terminal, since some comes from nodes and projects.
func printable(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}

func timeCell(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Local().Format(time.RFC3339)
}

func labelsCell(labels map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+labels[name])
	}
	return strings.Join(pairs, ",")
}
