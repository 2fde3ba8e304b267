package lookups

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/value"
)

func (r request) read(name string) (string, error) {
	path, err := r.search.Find("files", name)
	if err != nil {
		return "", err
	}
	data, err := r.registry.Files.Data(path)
	return string(data), err
}

type fileOptions struct {
	Lstrip bool `arg:"lstrip" default:"false" doc:"Drop white space from the start."`
	Rstrip bool `arg:"rstrip" default:"true" doc:"Drop white space from the end."`
}

func file(r request, options fileOptions) (value.List, error) {
	return r.each(func(name string) (value.List, error) {
		text, err := r.read(name)
		if options.Lstrip {
			text = strings.TrimLeftFunc(text, unicode.IsSpace)
		}
		if options.Rstrip {
			text = strings.TrimRightFunc(text, unicode.IsSpace)
		}
		return value.List{value.Text(text)}, err
	})
}

func unvault(r request, _ none) (value.List, error) {
	return r.each(func(name string) (value.List, error) {
		text, err := r.read(name)
		r.registry.Secrets.Add(text)
		return value.List{value.Text(text)}, err
	})
}

func fileglob(r request, _ none) (value.List, error) {
	return r.each(func(pattern string) (files value.List, err error) {
		dir, base := filepath.Split(pattern)
		for _, dir := range r.search.Candidates("files", dir+".") {
			entries, _ := os.ReadDir(dir) // A missing directory holds no match.
			for _, entry := range entries {
				matched, err := filepath.Match(strings.ReplaceAll(base, "[!", "[^"), entry.Name())
				if err != nil {
					return nil, fmt.Errorf("%q: %w", pattern, err)
				}
				path := filepath.Join(dir, entry.Name())
				if matched && (entry.Name()[0] != '.' || base[0] == '.') && isRegular(path) {
					files = append(files, value.Text(path))
				}
			}
			if files != nil {
				break
			}
		}
		return files, nil
	})
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

type firstFoundOptions struct {
	Files []string `arg:"files" doc:"The names to try."`
	Paths []string `arg:"paths" doc:"The directories to try each name in."`
	Skip  *bool    `arg:"skip" doc:"Give nothing, instead of failing, when none exists."`
}

// splitAll takes each text for a list, with any of the separators between its items.
func splitAll(texts []string, separators string) (items []string) {
	for _, text := range texts {
		if !strings.ContainsAny(text, separators) {
			items = append(items, text)
			continue
		}
		items = append(
			items,
			strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) })...)
	}
	return items
}

func firstFound(r request, options firstFoundOptions) (value.List, error) {
	var names []string
	add := func(files, paths []string) {
		files = splitAll(files, ",;")
		paths = splitAll(paths, ",:;")
		if len(paths) == 0 {
			names = append(names, files...)
		}
		for _, dir := range paths {
			for _, file := range files {
				if !filepath.IsAbs(file) {
					file = filepath.Join(dir, file)
				}
				names = append(names, file)
			}
		}
	}
	skip := options.Skip != nil && *options.Skip
	for _, term := range flatten(r.terms, value.MaxDepth) {
		group, isMap := term.(*value.Map)
		if !isMap {
			add([]string{value.String(term)}, options.Paths)
			continue
		}
		own, err := value.Decode[firstFoundOptions]("first_found", group, nil)
		if err != nil {
			return nil, err
		}
		add(own.Files, own.Paths)
		if own.Skip != nil {
			skip = *own.Skip
		}
	}
	if len(r.terms) == 0 {
		add(options.Files, options.Paths)
	}
	for _, name := range names {
		if path, err := r.search.Find("files", name); !errors.Is(err, fs.ErrNotExist) {
			return value.List{value.Text(path)}, err
		}
	}
	if skip {
		return nil, nil
	}
	return nil, &project.NotFoundError{Name: strings.Join(names, "', '"), Tried: slices.Clone(r.search)}
}

type templateOptions struct {
	Vars          *value.Map `arg:"template_vars" doc:"More variables for the template."`
	TrimBlocks    bool       `arg:"trim_blocks" default:"true" doc:"Drop the line break after a statement."`
	VariableStart string     `arg:"variable_start_string" doc:"Replaces {{."`
	VariableEnd   string     `arg:"variable_end_string" doc:"Replaces }}."`
	CommentStart  string     `arg:"comment_start_string" doc:"Replaces {#."`
	CommentEnd    string     `arg:"comment_end_string" doc:"Replaces #}."`
	ConvertData   bool       `arg:"convert_data" doc:"Has no effect, as in Ansible since 2.19."`
	Jinja2Native  bool       `arg:"jinja2_native" doc:"Has no effect, as in Ansible since 2.19."`
}

func template(r request, options templateOptions) (value.List, error) {
	syntax := jinja.Syntax{
		TrimBlocks: options.TrimBlocks, VariableStart: options.VariableStart, VariableEnd: options.VariableEnd,
		CommentStart: options.CommentStart, CommentEnd: options.CommentEnd,
	}
	return r.each(func(name string) (value.List, error) {
		c, parsed, err := r.registry.Files.Prepare(r.context, r.search, name, syntax, options.Vars)
		if err != nil {
			return nil, err
		}
		v, err := c.Resolve(parsed)
		return value.List{v}, err
	})
}
