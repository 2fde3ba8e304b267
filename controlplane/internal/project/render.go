package project

import (
	"os"
	"os/user"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/jinja"
	"github.com/musterfleet/muster/controlplane/internal/yamlsrc"
	"github.com/musterfleet/muster/proto/value"
)

// Prepare finds and parses a template file, and returns the context to render
// it in: that of c, under variables and those that describe the file.
func (f *Files) Prepare(c *jinja.Context, search SearchPath, name string, syntax jinja.Syntax, variables *value.Map) (*jinja.Context, *jinja.Template, error) {
	path, err := search.Find("templates", name)
	if err != nil {
		return nil, nil, err
	}
	template, err := f.Template(path, syntax)
	return c.With(templateScope{c.Scope, variables, name, path}), template, err
}

// templateScope adds the variables that describe a template file.
type templateScope struct {
	outer      jinja.Scope
	variables  *value.Map
	name, path string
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
		return value.Text("Ansible managed"), true
	}
	return v, ok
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
	return yamlsrc.Timestamp{Time: t.Add(time.Duration(offset) * time.Second).UTC().Truncate(time.Microsecond)}
}
