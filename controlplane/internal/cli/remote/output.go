package remote

import (
	"bufio"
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

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/proto/value"
)

// Format is the --output flag of a command that shows a server's reply.
type Format struct{ JSON bool }

// Bind defines the flag.
func (f *Format) Bind(flags *pflag.FlagSet) {
	command.GroupFlags(flags, command.OutputGroup, func(flags *pflag.FlagSet) {
		flags.Var(f, "output", "text or json")
	})
}

func (f *Format) Type() string { return "FORMAT" }

func (f *Format) String() string {
	if f.JSON {
		return "json"
	}
	return "text"
}

func (f *Format) Set(text string) error {
	f.JSON = text == "json"
	if !f.JSON && text != "text" {
		return errors.New("it must be text or json")
	}
	return nil
}

// ReplyValue gives a reply the field names of its schema.
func ReplyValue(reply proto.Message) (value.Value, error) {
	text, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(reply)
	if err != nil {
		return nil, err
	}
	return value.ParseJSON(text)
}

// ShowValue prints a value as one line of JSON.
func ShowValue(out io.Writer, v value.Value) error {
	_, err := fmt.Fprintf(out, "%s\n", value.JSONFormat{}.Append(nil, v))
	return err
}

// Show prints a reply as JSON, or else the rows as a table.
func (f *Format) Show(out io.Writer, reply proto.Message, rows [][]string) error {
	if f.JSON {
		v, err := ReplyValue(reply)
		if err != nil {
			return err
		}
		return ShowValue(out, v)
	}
	return WriteTable(out, rows)
}

// WriteTable gives each row one line.
func WriteTable(out io.Writer, rows [][]string) error {
	buffered := bufio.NewWriter(out) // A tabwriter writes each cell, and each gap, by itself.
	table := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = Printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	return buffered.Flush()
}

// Printable quotes text that could steer the terminal, since some comes from nodes and projects.
func Printable(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}

// TimeCell gives a time in the local zone, or nothing for nil.
func TimeCell(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Local().Format(time.RFC3339)
}

// LabelsCell gives labels as NAME=VALUE, in the order of their names.
func LabelsCell(labels map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+labels[name])
	}
	return strings.Join(pairs, ",")
}

// Either chooses between two wordings.
func Either(first bool, one, other string) string {
	if first {
		return one
	}
	return other
}
