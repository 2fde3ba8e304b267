package inventory

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/musterfleet/muster/proto/value"
)

// varsExtensions are tried in this order, and the first that exists is the only one read.
var varsExtensions = []string{"", ".yml", ".yaml", ".json"}

// varsDir is a directory that may hold group_vars and host_vars.
type varsDir struct {
	path          string
	groups, hosts varsFolder
	// plugins holds what each vars plugin has said of this directory, by its name.
	plugins map[string]*varsSource
	// sources are the files and the plugins, from the weakest to the strongest.
	sources []*varsSource
}

// varsSource holds the variables of groups and of hosts, by their names.
type varsSource struct{ groups, hosts map[string]*value.Map }

// varsFolder is one group_vars or host_vars. It is listed once, so that a host
// without a file costs no system call.
type varsFolder struct {
	path    string
	entries map[string]bool
	vars    map[string]*value.Map
}

// UsePlaybookDir puts the group_vars and host_vars in a playbook's directory in force, in place of those of the
// playbook before it. They beat those beside the inventory.
func (inv *Inventory) UsePlaybookDir(dir string) error {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	former := inv.playbookDir
	if former != nil && former.path == absolute {
		return nil
	}
	if err := inv.addVarsDir(&inv.playbookDirs, dir); err != nil {
		return err
	}
	i := slices.IndexFunc(inv.playbookDirs, func(known *varsDir) bool { return known.path == absolute })
	inv.playbookDir = inv.playbookDirs[i]
	defer inv.invalidate()
	// Hosts may have been added since the directory was last in force.
	if err := inv.readVars(slices.Concat(inv.hostOrder, inv.implicit)); err != nil {
		inv.playbookDir = former
		return err
	}
	return nil
}

// varsDirs lists the directories that are in force, from the weakest to the strongest.
func (inv *Inventory) varsDirs() []*varsDir {
	if inv.playbookDir == nil {
		return inv.sourceDirs
	}
	return append(slices.Clip(inv.sourceDirs), inv.playbookDir)
}

func (inv *Inventory) addVarsDir(list *[]*varsDir, path string) error {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	same := func(dir *varsDir) bool { return dir.path == absolute }
	if slices.ContainsFunc(*list, same) {
		return nil
	}
	if i := slices.IndexFunc(inv.sourceDirs, same); i >= 0 {
		*list = append(*list, inv.sourceDirs[i])
		return nil
	}
	dir := &varsDir{path: absolute, plugins: map[string]*varsSource{}}
	if err := errors.Join(dir.groups.list(path, "group_vars"), dir.hosts.list(path, "host_vars")); err != nil {
		return err
	}
	dir.sources = []*varsSource{dir.files()}
	*list = append(*list, dir)
	return nil
}

func (d *varsDir) files() *varsSource { return &varsSource{groups: d.groups.vars, hosts: d.hosts.vars} }

func (f *varsFolder) list(dir, name string) error {
	*f = varsFolder{path: filepath.Join(dir, name), entries: map[string]bool{}, vars: map[string]*value.Map{}}
	entries, err := os.ReadDir(f.path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	for _, entry := range entries {
		f.entries[entry.Name()] = true
	}
	return err
}

// readVars reads the files of hosts and of their groups, each once. The files
// of a group without hosts stay unread: they may need another vault password.
func (inv *Inventory) readVars(hosts []*Host) error {
	direct := []*group{inv.all}
	seen := map[*group]bool{inv.all: true}
	for _, h := range hosts {
		for _, g := range h.groups {
			if !seen[g] {
				seen[g] = true
				direct = append(direct, g)
			}
		}
	}
	groups := reach(direct, parentsOf)
	plugins, err := inv.loader.varsPlugins()
	if err != nil {
		return err
	}
	for _, dir := range inv.varsDirs() {
		var sources []*varsSource
		for _, plugin := range plugins {
			from := dir.files()
			if plugin == FilesPlugin {
				err = dir.readFiles(groups, hosts, inv.loader)
			} else {
				from, err = inv.askVarsPlugin(plugin, dir, groups, hosts)
			}
			if err != nil {
				return err
			}
			sources = append(sources, from)
		}
		dir.sources = sources
	}
	return nil
}

func (d *varsDir) readFiles(groups []*group, hosts []*Host, l Loader) error {
	for _, g := range groups {
		if err := d.groups.read(g.name, l); err != nil {
			return err
		}
	}
	for _, h := range hosts {
		if err := d.hosts.read(h.Name, l); err != nil {
			return err
		}
	}
	return nil
}

func (f *varsFolder) read(name string, l Loader) error {
	i := slices.IndexFunc(varsExtensions, func(extension string) bool { return f.entries[name+extension] })
	if i < 0 || f.vars[name] != nil {
		return nil
	}
	vars := &value.Map{}
	err := walkFiles(filepath.Join(f.path, name+varsExtensions[i]), nil, holdsVars, func(path string) error {
		more, err := l.ReadVars(path)
		vars = l.Rule.Combine(vars, more).Clone()
		return err
	})
	if err == nil {
		f.vars[name] = vars
	}
	return err
}

func holdsVars(name string) bool {
	return !strings.HasSuffix(name, "~") && slices.Contains(varsExtensions, filepath.Ext(name))
}

// walkFiles visits path if it is a file, and else the wanted files below it in
// the order of their names. It follows links, and skips hidden names.
func walkFiles(path string, above []fs.FileInfo, wanted func(name string) bool, visit func(path string) error) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return visit(path)
	}
	if slices.ContainsFunc(above, func(outer fs.FileInfo) bool { return os.SameFile(outer, info) }) {
		return fmt.Errorf("%s is a link to a directory that contains it", path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); !strings.HasPrefix(name, ".") && wanted(name) {
			if err := walkFiles(filepath.Join(path, name), append(above, info), wanted, visit); err != nil {
				return err
			}
		}
	}
	return nil
}
