package project

import (
	"cmp"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ncruces/go-strftime"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// Prepare finds and parses a template file, and returns the context to render
// it in: that of c, under variables and those that describe the file.
func (f *Files) Prepare(
	c *jinja.Context, search SearchPath, name string, syntax jinja.Syntax, variables *value.Map,
) (*jinja.Context, *jinja.Template, error) {
	path, err := search.Find("templates", name)
	if err != nil {
		return nil, nil, err
	}
	template, err := f.Template(path, syntax)
	return c.With(templateScope{c.Scope, variables, name, path, f.Managed}), template, err
}

// templateScope adds the variables that describe a template file.
type templateScope struct {
	outer      jinja.Scope
	variables  *value.Map
	name, path string
	managed    string
}

func (s templateScope) Names() []string { return slices.Concat(s.outer.Names(), s.variables.Names()) }

func (s templateScope) Lookup(name string) (value.Value, bool) {
	if v, ok := s.variables.Get(name); ok {
		return v, true
	}
	switch name {
	case "template_path":
		return value.Text(s.name), true
	case "template_fullpath":
		return value.Text(s.path), true
	case "template_run_date":
		return localTime(time.Now()), true
	case "template_host":
		host, err := os.Hostname()
		return value.Text(host), err == nil
	case "template_mtime", "template_uid":
		return s.fileDetail(name)
	}
	v, ok := s.outer.Lookup(name)
	if !ok && name == "ansible_managed" {
		return s.managedNotice(), true
	}
	return v, ok
}

// managedNotice fills in {file}, {host} and {uid}, and the template's date for strftime's codes.
func (s templateScope) managedNotice() value.Value {
	text := cmp.Or(s.managed, "Ansible managed")
	if !strings.ContainsAny(text, "{%") {
		return value.Text(text)
	}
	if info, err := os.Stat(s.path); err == nil {
		text = strftime.Format(text, info.ModTime())
	}
	fields := []string{"{{", "{", "}}", "}"}
	for field, name := range map[string]string{
		"{file}": "template_path", "{host}": "template_host", "{uid}": "template_uid",
	} {
		v, _ := s.Lookup(name)
		fields = append(fields, field, strings.ReplaceAll(value.String(v), "{", "{{ '{' }}"))
	}
	return jinja.Defer(strings.NewReplacer(fields...).Replace(text), source.Pos{})
}

func (s templateScope) fileDetail(name string) (value.Value, bool) {
	info, err := os.Stat(s.path)
	if err != nil {
		return nil, false
	}
	if name == "template_mtime" {
		return localTime(info.ModTime()), true
	}
	uid := int(info.Sys().(*syscall.Stat_t).Uid)
	if owner, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return value.Text(owner.Username), true
	}
	return value.Int(uid), true
}

// localTime is the reading of the wall clock, without a zone.
func localTime(t time.Time) value.Value {
	_, offset := t.Zone()
	return yaml.Timestamp{Time: t.Add(time.Duration(offset) * time.Second).UTC().Truncate(time.Microsecond)}
}
