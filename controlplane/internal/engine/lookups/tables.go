package lookups

import (
	"encoding/csv"
	"fmt"
	"strings"

	"gopkg.in/ini.v1"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/pyregex"
)

func (r request) readText(name string) (*source.File, error) {
	text, err := r.read(name)
	if err != nil {
		return nil, err
	}
	return source.NewFile(name, []byte(text))
}

// fieldsOf returns what was found in a file, which is secret if the file is a vault, however ordinary it looks.
func (r request) fieldsOf(name string, fields ...value.Value) value.List {
	if path, err := r.search.Find("files", name); err == nil && project.IsVault(path) {
		value.EachScalar(value.List(fields), r.registry.Secrets.AddImplicit)
	}
	return fields
}

type csvOptions struct {
	File      string      `arg:"file" default:"ansible.csv" doc:"The file."`
	Delimiter string      `arg:"delimiter" default:"TAB" doc:"The character between columns."`
	Column    int         `arg:"col" default:"1" doc:"The column to give, counted from 0."`
	KeyColumn int         `arg:"keycol" default:"0" doc:"The column that holds the term."`
	Default   value.Value `arg:"default" doc:"What to give when no row has the term."`
	Encoding  string      `arg:"encoding" choices:"utf-8,utf8,UTF-8" doc:"The file's character set."`
}

func csvfile(r request, key string, options csvOptions) (value.List, error) {
	file, err := r.readText(options.File)
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(strings.NewReader(file.Text))
	reader.Comma = '\t'
	reader.FieldsPerRecord = -1
	reader.LazyQuotes = true
	if delimiter := []rune(options.Delimiter); len(delimiter) == 1 {
		reader.Comma = delimiter[0]
	} else if options.Delimiter != "TAB" && options.Delimiter != `\t` {
		return nil, fmt.Errorf("the delimiter must be one character or TAB, not %q", options.Delimiter)
	}
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", options.File, err)
	}
	has := func(row []string, column int) bool { return 0 <= column && column < len(row) }
	for _, row := range rows {
		if !has(row, options.KeyColumn) || row[options.KeyColumn] != key {
			continue
		}
		if !has(row, options.Column) {
			return nil, fmt.Errorf("%s: the row of %q has no column %d", options.File, key, options.Column)
		}
		return r.fieldsOf(options.File, value.Text(row[options.Column])), nil
	}
	if options.Default == nil {
		return nil, nil
	}
	return value.List{options.Default}, nil
}

type iniOptions struct {
	File          string      `arg:"file" default:"ansible.ini" doc:"The file."`
	Type          string      `arg:"type" default:"ini" choices:"ini,properties" doc:"A properties file has no sections."`
	Section       string      `arg:"section" default:"global" doc:"The section."`
	Regexp        bool        `arg:"re" doc:"Read the term as a regular expression, and give every value whose key matches."`
	Default       value.Value `arg:"default" doc:"What to give when the key is missing."`
	CaseSensitive bool        `arg:"case_sensitive" doc:"Tell keys apart by case."`
	AllowNoValue  bool        `arg:"allow_no_value" alias:"allow_none" doc:"Accept keys without a value."`
	Encoding      string      `arg:"encoding" choices:"utf-8,utf8,UTF-8" doc:"The file's character set."`
}

func iniValue(r request, key string, options iniOptions) (value.List, error) {
	file, err := r.readText(options.File)
	if err != nil {
		return nil, err
	}
	parsed, err := ini.LoadSources(ini.LoadOptions{
		InsensitiveKeys: !options.CaseSensitive, AllowBooleanKeys: options.AllowNoValue, IgnoreInlineComment: true,
		IgnoreContinuation: true, PreserveSurroundedQuote: true, AllowPythonMultilineValues: true,
	}, []byte(file.Text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", options.File, err)
	}
	if options.Type == "properties" {
		options.Section = ini.DefaultSection
	}
	section, err := parsed.GetSection(options.Section)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", options.File, err)
	}
	if options.Regexp {
		values, err := matchingValues(section, key)
		return r.fieldsOf(options.File, values...), err
	}
	for _, holder := range []*ini.Section{section, parsed.Section(ini.DefaultSection)} {
		if holder.HasKey(key) {
			return r.fieldsOf(options.File, value.Text(holder.Key(key).String())), nil
		}
	}
	if options.Default == nil {
		options.Default = value.Text("")
	}
	return value.List{options.Default}, nil
}

func matchingValues(section *ini.Section, pattern string) (values value.List, err error) {
	re, err := pyregex.Compile(pattern, 0)
	if err != nil {
		return nil, err
	}
	for _, key := range section.Keys() {
		if match, err := re.Match(key.Name()); err != nil {
			return nil, err
		} else if match != nil {
			values = append(values, value.Text(key.String()))
		}
	}
	return values, nil
}
