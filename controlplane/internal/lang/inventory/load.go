package inventory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/pyregex"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// Loader reads inventories.
type Loader struct {
	// Decoder makes the values of YAML sources. Its Text also marks the trusted
	// text from INI files and scripts.
	Decoder yaml.Decoder
	// ReadVars reads one file of group_vars or host_vars. An empty file gives nil.
	ReadVars func(path string) (*value.Map, error)
	// ReadFile reads an inventory source. It defaults to [source.Read].
	ReadFile func(path string) (*source.File, error)
	// Compile prepares an expression of a constructed source.
	Compile func(text string, pos source.Pos) Expression
	// RunScript, if set, may answer for an inventory script in place of run, which starts it.
	RunScript func(command string, run func() ([]byte, error)) ([]byte, error)
	// Plugins, if set, runs the inventory and vars plugins that were written for Ansible.
	Plugins Plugins
	// LocalPython, if set, is the interpreter of the implicit localhost.
	LocalPython string
	// Warn, if set, is told of what is odd but does no harm.
	Warn func(message string)

	// Extra holds the variables of -e, for the constructed sources that ask for them.
	Extra *value.Map
	Rule  vars.Rule
	// UseExtraVars gives them to the sources that do not say.
	UseExtraVars bool
	// Precedence, if set, reorders the variables of groups.
	Precedence []string
	// SafeGroupNames replaces what could not be in a variable's name.
	SafeGroupNames bool
	// Mismatch is error, warning or ignore, for a pattern that matches nothing.
	Mismatch string
	// IgnoredEndings, if set, replaces the usual list of what to skip in a directory. IgnoredPatterns adds regular
	// expressions.
	IgnoredEndings, IgnoredPatterns []string
	// NoEmptyDirectory makes an error of a directory that holds no source.
	NoEmptyDirectory bool
}

// Expression gives its value for the variables of one host.
type Expression func(variables *value.Map) (value.Value, error)

// Load merges sources in order. Each is a list of hosts with a comma in it, an
// INI, YAML or JSON file, an executable script, or a directory of those.
func (l Loader) Load(ctx context.Context, sources []string) (*Inventory, error) {
	if l.ReadFile == nil {
		l.ReadFile = source.Read
	}
	if l.RunScript == nil {
		l.RunScript = func(_ string, run func() ([]byte, error)) ([]byte, error) { return run() }
	}
	if l.Warn == nil {
		l.Warn = func(string) {}
	}
	inv := newInventory(l)
	inv.sources = sources
	for _, name := range sources {
		if err := inv.loadSource(ctx, name); err != nil {
			return nil, err
		}
	}
	if err := inv.complete(inv.groupOrder, slices.Concat(inv.hostOrder, inv.implicit)); err != nil {
		return nil, err
	}
	for _, g := range inv.groupOrder {
		if inv.hosts[g.name] != nil {
			l.Warn("Found both group and host with same name: " + g.name)
		}
	}
	return inv, nil
}

func (inv *Inventory) loadSource(ctx context.Context, name string) error {
	info, err := os.Stat(name)
	switch {
	case err != nil && strings.Contains(name, ","):
		claimed, err := reader{inv, originOf(value.Text(name), value.Null{})}.offerToPlugins(ctx, name)
		if claimed || err != nil {
			return err
		}
		return inv.loadList(name)
	case errors.Is(err, fs.ErrNotExist):
		return missingSource(name, err)
	case err != nil:
		return err
	}
	isSource, err := inv.loader.sourceFilter()
	if err != nil {
		return err
	}
	dir := name
	if !info.IsDir() {
		dir = filepath.Dir(name)
	}
	if err := inv.addVarsDir(&inv.sourceDirs, dir); err != nil {
		return err
	}
	empty := true
	err = walkFiles(name, nil, isSource, func(path string) error {
		empty = false
		return inv.loadFile(ctx, path)
	})
	if err == nil && empty && inv.loader.NoEmptyDirectory {
		return source.Errorf(source.Pos{}, "the inventory %s holds no source", name).
			WithHint("put one there, or turn any_unparsed_is_failed off")
	}
	return err
}

func missingSource(path string, cause error) error {
	entries, _ := os.ReadDir(filepath.Dir(path))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	hint := suggest.Hint(filepath.Base(path), names)
	if hint == "" {
		hint = "if it is the name of a host, put a comma after it: -i " + path + ","
	}
	return &source.Error{Message: "the inventory " + path + " does not exist", Hint: hint, Cause: cause}
}

// sourceFilter tells the sources in a directory from its other files.
func (l Loader) sourceFilter() (func(name string) bool, error) {
	endings := l.IgnoredEndings
	if endings == nil {
		endings = []string{
			".pyc",
			".pyo",
			".swp",
			".bak",
			"~",
			".rpm",
			".md",
			".txt",
			".rst",
			".orig",
			".cfg",
			".retry",
		}
	}
	ignored, err := pyregex.Compile(
		strings.Join(append(slices.Clip(l.IgnoredPatterns), "^(group_vars|host_vars|vars_plugins)$"), "|"), 0)
	if err != nil {
		return nil, fmt.Errorf("inventory_ignore_patterns: %w", err)
	}
	return func(name string) bool {
		match, _ := ignored.Search(name) // A name is too short to run out of time on.
		return match == nil &&
			!slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
	}, nil
}

func (inv *Inventory) loadList(list string) error {
	origin := originOf(value.Text(list), value.Null{})
	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimSpace(name)
		if name == "" {
			continue
		}
		at, err := parseAddress(name)
		if err != nil {
			return err
		}
		h, err := inv.host(at, origin)
		if err != nil {
			return err
		}
		inv.ungrouped.addHost(h)
	}
	return nil
}

// reader adds the content of one source to an inventory.
type reader struct {
	*Inventory
	origin *value.Map
}

func (inv *Inventory) loadFile(ctx context.Context, path string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	r := reader{inv, originOf(value.Text(absolute), value.Text(filepath.Dir(absolute)))}
	if claimed, err := r.offerToPlugins(ctx, absolute); claimed || err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
		// Some file systems call every file executable.
		if err := r.readScript(ctx, path, absolute); !errors.Is(err, syscall.ENOEXEC) {
			return err
		}
	}
	file, err := inv.loader.ReadFile(path)
	switch {
	case err != nil:
		return err
	case strings.HasPrefix(file.Text, "#!/"):
		return source.Errorf(source.Pos{File: file, Line: 1}, "this inventory is a script, but is not executable").
			WithHint("run: chmod +x " + path)
	case filepath.Ext(path) == ".toml":
		return r.readTOML(file)
	case isYAML(file):
		return r.readYAML(ctx, file)
	}
	return r.readINI(file)
}

var yamlStart = regexp.MustCompile(`^(---|%YAML|\{|[^\s=\[]*[^\s:]:(\s|$))`)

// isYAML goes by the first line that says anything, since an inventory need have no extension.
func isYAML(file *source.File) bool {
	extension := filepath.Ext(file.Path)
	named := extension != "" && slices.Contains(varsExtensions, extension)
	for line := range strings.Lines(file.Text) {
		line = strings.TrimSpace(line)
		if !isComment(line) {
			return extension != ".ini" && !sectionHeader.MatchString(line) && (named || yamlStart.MatchString(line))
		}
	}
	return false
}

// addHosts puts the hosts that pattern stands for in g.
func (r reader) addHosts(g *group, pattern string, vars *value.Map) error {
	at, err := parseAddress(pattern)
	if err != nil {
		return err
	}
	names, err := expandRanges(at.name)
	if err != nil {
		return err
	}
	for _, name := range names {
		h, err := r.host(address{name, at.port}, r.origin)
		if err != nil {
			return err
		}
		g.addHost(h)
		h.setVars(vars)
	}
	return nil
}

// trust marks the text in v as written by the user, so that it may be a template.
func (r reader) trust(v value.Value, pos source.Pos) value.Value {
	decoder := r.loader.Decoder
	switch v := v.(type) {
	case value.Text:
		if decoder.Text != nil {
			return decoder.Text(string(v), pos)
		}
	case value.List:
		for i, item := range v {
			v[i] = r.trust(item, pos)
		}
	case *value.Map:
		// This is how JSON spells !unsafe and !vault.
		if text, ok := v.Get("__ansible_unsafe"); ok && v.Len() == 1 {
			return text
		}
		if v.Has("__ansible_vault") && v.Len() == 1 && decoder.Vault != nil {
			return decoder.Vault(v.Text("__ansible_vault"), pos)
		}
		for _, e := range v.Entries() {
			v.Put(e.Key, r.trust(e.Value, pos))
		}
	}
	return v
}
