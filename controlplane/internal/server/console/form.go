package console

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/lang/timespan"
)

// form reads the fields of a form, or of one of its rows, and keeps the first fault.
type form struct {
	values url.Values
	row    int
	fault  *error
}

func (v *visit) form() form { return form{values: v.r.PostForm, fault: new(error)} }

func (f form) err() error { return *f.fault }

func (f form) fail(format string, args ...any) { *f.fault = cmp.Or(*f.fault, invalid(format, args...)) }

// rows returns the rows in which any of the fields is filled in. Every row sends every field.
func (f form) rows(names ...string) (rows []form) {
	for f.row = range f.values[names[0]] {
		for _, name := range names {
			if f.text(name) != "" {
				rows = append(rows, f)
				break
			}
		}
	}
	return rows
}

// exact returns a field as it was typed. Browsers send each line ending as CRLF.
func (f form) exact(name string) string {
	if values := f.values[name]; f.row < len(values) {
		return strings.ReplaceAll(values[f.row], "\r\n", "\n")
	}
	return ""
}

func (f form) text(name string) string { return strings.TrimSpace(f.exact(name)) }

func (f form) flag(name string) bool { return f.text(name) == "true" }

func (f form) split(name, separator string) (items []string) {
	for item := range strings.SplitSeq(f.text(name), separator) {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

func (f form) lines(name string) []string { return f.split(name, "\n") }

// integer returns nil for an empty field.
func (f form) integer(name, what string) *int64 {
	if f.text(name) == "" {
		return nil
	}
	n, err := strconv.ParseInt(f.text(name), 10, 64)
	if err != nil {
		f.fail("%s must be a whole number", what)
	}
	return &n
}

// count returns nil for an empty field.
func (f form) count(name, what string) *uint32 {
	if f.text(name) == "" {
		return nil
	}
	n, err := strconv.ParseUint(f.text(name), 10, 32)
	if err != nil {
		f.fail("%s must be a whole number, from 0 up", what)
	}
	return new(uint32(n))
}

// span returns nil for an empty field.
func (f form) span(name, what string) *durationpb.Duration {
	if f.text(name) == "" {
		return nil
	}
	d, err := timespan.Parse(f.text(name))
	if err != nil {
		f.fail("%s: %s", what, err)
	}
	return durationpb.New(d)
}
