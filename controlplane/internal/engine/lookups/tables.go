package lookups

import (
	"errors"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/charset"
	"github.com/musterfleet/muster/proto/configparser"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/pyregex"
)

func (r request) readText(name, encoding string) (*source.File, error) {
	text, err := r.read(name)
	if err != nil {
		return nil, err
	}
	set, err := charset.Find(encoding)
	if err != nil {
		return nil, err
	}
	text, err = set.NewDecoder().String(text)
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
	Encoding  string      `arg:"encoding" default:"utf-8" doc:"The file's character set."`
}

func csvfile(r request, key string, options csvOptions) (value.List, error) {
	if key == "" {
		return nil, errors.New("Search key is required but was not found") //nolint:staticcheck // Playbooks match on it.
	}
	file, err := r.readText(options.File, options.Encoding)
	if err != nil {
		return nil, err
	}
	comma := '\t'
	if delimiter := []rune(options.Delimiter); len(delimiter) == 1 {
		comma = delimiter[0]
	} else if options.Delimiter != "TAB" && options.Delimiter != `\t` {
		return nil, fmt.Errorf("the delimiter must be one character or TAB, not %q", options.Delimiter)
	}
	rows := csvRows(file.Text, comma)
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
	Interpolation bool        `arg:"interpolation" default:"true" doc:"Fill %(key)s from the section, and read %% as %."`
	AllowNoValue  bool        `arg:"allow_no_value" alias:"allow_none" doc:"Accept keys without a value."`
	Encoding      string      `arg:"encoding" default:"utf-8" doc:"The file's character set."`
}

func iniValue(r request, key string, options iniOptions) (value.List, error) {
	file, err := r.readText(options.File, options.Encoding)
	if err != nil {
		return nil, err
	}
	dialect := configparser.Dialect{KeepCase: options.CaseSensitive, AllowNoValue: options.AllowNoValue}
	if options.Type == "properties" {
		options.Section = "java_properties"
		dialect.FirstSection = options.Section
	}
	sections, err := dialect.Parse(file.Text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", options.File, err)
	}
	section := sections.Map(options.Section)
	if section == nil {
		return nil, fmt.Errorf("%s: No section '%s'", options.File, options.Section)
	}
	keys, err := options.keys(section, key)
	if err != nil {
		return nil, err
	}
	if keys == nil && !options.Regexp {
		if options.Default == nil {
			options.Default = value.Text("")
		}
		return value.List{options.Default}, nil
	}
	values := make(value.List, len(keys))
	for i, key := range keys {
		values[i], _ = section.Get(key)
		if options.Interpolation {
			values[i], err = dialect.Interpolate(section, values[i])
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w; interpolation=false reads it as it is", options.File, key, err)
		}
	}
	if !options.Regexp && value.IsNull(values[0]) { // The key has no value.
		return nil, nil
	}
	return r.fieldsOf(options.File, values...), nil
}

// keys lists those of the section that the term means.
func (options iniOptions) keys(section *value.Map, term string) (keys []string, err error) {
	if !options.Regexp {
		if !options.CaseSensitive {
			term = strings.ToLower(term)
		}
		if section.Has(term) {
			keys = append(keys, term)
		}
		return keys, nil
	}
	re, err := pyregex.Compile(term, 0)
	if err != nil {
		return nil, err
	}
	for key := range section.All() {
		if match, err := re.Match(key); err != nil {
			return nil, err
		} else if match != nil {
			keys = append(keys, key)
		}
	}
	return keys, nil
}
