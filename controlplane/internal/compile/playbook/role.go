package playbook

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// roleUse is one request for a role.
type roleUse struct {
	name string
	pos  source.Pos
	// options holds the arguments of import_role or include_role.
	options      *value.Map
	params, vars *value.Map
	// conditions spells the use's own `when` and tags, which tell it from others.
	conditions string
	private    bool
}

func (u *unit) roleUseOf(t *Task, args *value.Map) roleUse {
	options, _ := t.Entry.Schema.Check(t.Action, args)
	private := !options.Bool("public")
	if !args.Has("public") && u.Behaviour.RolePrivacySet {
		private = u.Behaviour.PrivateRoleVars
	}
	return roleUse{
		name:       options.Text("name"),
		pos:        t.ActionPos,
		options:    options,
		conditions: t.Entry.Name + value.Repr(t.OwnVars),
		private:    private,
	}
}

// listedRole compiles one entry of a play's `roles` or a role's `dependencies`.
func (u *unit) listedRole(n *yaml.Node, at place, private bool) []Step {
	use := roleUse{pos: n.Pos, private: private}
	nameNode := n
	var entry *Task
	if n.Kind == yaml.Mapping {
		nameNode = cmp.Or(n.Get("role"), n.Get("name"), n.Get("src"))
		if nameNode.IsNull() {
			u.failf(n.Pos, "the entry names no role").hint("add `role: NAME`")
			return nil
		}
		keywords := &yaml.Node{Kind: yaml.Mapping, Pos: n.Pos}
		use.params = &value.Map{}
		use.vars = u.vars(n.Get("vars"))
		for _, pair := range n.Pairs {
			switch name := pair.Key.Text; {
			case pair.Value == nameNode || name == "vars":
			case name != "notify" && slices.Contains(stepKeywords, name):
				keywords.Pairs = append(keywords.Pairs, pair)
				if name == "when" || name == "tags" {
					use.conditions += name + value.Repr(u.decode(pair.Value))
				}
			default:
				use.params.Set(name, u.decode(pair.Value))
			}
		}
		at = u.inherit(at, keywords)
		entry = u.blockEntry(keywords, at)
	}
	var ok bool
	use.name, ok = u.staticText(u.decode(nameNode), nameNode.Pos, at)
	if !ok {
		return nil
	}
	use.pos = nameNode.Pos
	return (&Block{Body: u.role(use, at), Entry: entry}).unlessEmpty()
}

// role compiles a role's dependencies and tasks, and collects its handlers.
func (u *unit) role(use roleUse, at place) []Step {
	role := u.findRole(use, at)
	if role == nil {
		return nil
	}
	tasksFrom := cmp.Or(use.options.Text("tasks_from"), "main")
	at, ok := u.enter(at, filepath.Join(role.Path, tasksFrom), use.pos)
	if !ok {
		return nil
	}
	if !slices.Contains(*at.resourceDirs, role.Path) {
		*at.resourceDirs = append(*at.resourceDirs, role.Path)
	}
	u.Bridge.Add(role.Path)
	meta := u.roleDocument(role, "meta", "main", use)
	u.onlyKeywords(meta, "a role's meta", "dependencies", "allow_duplicates", "galaxy_info", "collections",
		"argument_specs")
	at.Collections = slices.Concat(u.words(meta.Get("collections"), "collections"), at.Collections)
	if role.Collection != "" {
		at.Collections = slices.Concat([]string{role.Collection}, at.Collections)
	}
	duplicates := u.typed(meta.Get("allow_duplicates"), "allow_duplicates", value.TypeBool)
	role.Repeats = use.options.Bool("allow_duplicates") ||
		use.options == nil && duplicates != nil && value.Truthy(duplicates.Value)
	role.Identity = fmt.Sprintf("%q",
		[]string{role.Path, tasksFrom, value.Repr(use.params), value.Repr(use.vars), use.conditions})

	parent := cmp.Or(at.Role, &Role{})
	defaults := u.roleVars(role, "defaults", use)
	variables := u.roleVars(role, "vars", use)
	role.Parent = at.Role
	role.Params = u.Rule.Combine(parent.Params, use.params)
	role.Defaults = u.Rule.Combine(parent.Defaults, defaults)
	role.Vars = u.Rule.Combine(parent.Vars, variables, use.vars)
	at.Role = role
	if use.options == nil && role.Parent != nil {
		role.Parent.dependencies = append(role.Parent.dependencies, role)
	}

	var steps []Step
	for _, dependency := range u.items(meta.Get("dependencies"), "dependencies") {
		steps = append(steps, u.listedRole(dependency, at, true)...)
	}
	var neededDefaults, neededVars *value.Map
	for _, dependency := range role.dependencies {
		neededDefaults = u.Rule.Combine(neededDefaults, dependency.OwnDefaults)
		neededVars = u.Rule.Combine(neededVars, dependency.OwnVars)
	}
	role.OwnDefaults = u.Rule.Combine(neededDefaults, defaults)
	role.OwnVars = u.Rule.Combine(neededVars, variables)
	role.Defaults, role.Vars = u.Rule.Combine(neededDefaults, role.Defaults), u.Rule.Combine(parent.Vars, role.OwnVars,
		use.vars)
	if use.options == nil && role.Parent == nil {
		at.play.Listed = append(at.play.Listed, role)
	}
	if !use.private {
		u.roles = append(u.roles, role)
	}

	// A role's handlers take nothing from the conditions under which it was used.
	forHandlers := at.within(role, "handlers")
	forHandlers.When = nil
	u.handlers = append(
		u.handlers,
		u.handlerList(u.roleDocument(role, "handlers", cmp.Or(use.options.Text("handlers_from"), "main"), use),
			forHandlers)...)

	at = at.within(role, filepath.Dir(filepath.Join("tasks", tasksFrom)))
	body := slices.Concat(u.validation(role, meta, tasksFrom, use, at),
		u.steps(u.roleDocument(role, "tasks", tasksFrom, use), "a file of tasks", at))
	return append(steps, (&Block{Body: body, Role: role}).unlessEmpty()...)
}

func (at place) within(role *Role, subdirectory string) place {
	at.dir = filepath.Join(role.Path, subdirectory)
	at.Search = searchPath(at)
	return at
}

func (u *unit) findRole(use roleUse, at place) *Role {
	for _, name := range catalog.Candidates(use.name, at.Collections) {
		if dir, collection, short, ok := u.inCollection(name, "roles"); ok && isDir(filepath.Join(dir, short)) {
			return &Role{Name: short, Path: filepath.Join(dir, short), Collection: collection}
		}
	}
	dirs := append([]string{filepath.Join(at.play.Dir, "roles")}, u.RolesPath...)
	if at.Role != nil {
		dirs = append(dirs, filepath.Dir(at.Role.Path))
	}
	dirs = append(dirs, at.play.Dir)
	for _, path := range project.SearchPath(dirs).Candidates("", use.name) {
		if isDir(path) && use.name != "" {
			name := use.name
			if project.ExpandHome(name) != name {
				name = filepath.Base(path)
			}
			return &Role{Name: name, Path: path}
		}
	}
	var names []string
	for _, dir := range dirs {
		entries, _ := os.ReadDir(dir) // No directory, no hint.
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
	}
	err := source.Errorf(use.pos, "the role %q was not found in %s", use.name, strings.Join(dirs, ", ")).
		WithHint(suggest.Hint(use.name, names))
	err.Cause = &project.NotFoundError{Name: use.name}
	u.fail(use.pos, err)
	return nil
}

// inCollection reads a name as namespace.collection.short, and finds that
// installed collection's subdirectory.
func (u *unit) inCollection(name, subdirectory string) (dir, collection, short string, ok bool) {
	parts := strings.SplitN(name, ".", 3)
	if len(parts) < 3 || strings.Contains(name, "/") {
		return "", "", "", false
	}
	for _, root := range u.CollectionsPath {
		dir = filepath.Join(strings.TrimSuffix(root, "ansible_collections"), "ansible_collections", parts[0], parts[1],
			subdirectory)
		if isDir(dir) {
			return dir, parts[0] + "." + parts[1], parts[2], true
		}
	}
	return "", "", "", false
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// withExtension finds path with one of YAML's extensions, or as it is.
func withExtension(path string) (string, bool) {
	for _, extension := range []string{".yml", ".yaml", ".json", ""} {
		if _, err := os.Stat(path + extension); err == nil {
			return path + extension, true
		}
	}
	return "", false
}

// roleFile finds a file of a role. Only main, and the argument specs, may be missing.
func (u *unit) roleFile(role *Role, subdirectory, name string, use roleUse) (string, bool) {
	path, found := withExtension(filepath.Join(role.Path, subdirectory, name))
	if !found {
		u.read.noteAbsent(filepath.Join(role.Path, subdirectory, name))
	}
	if !found && name != "main" && subdirectory != "meta" {
		u.fail(use.pos,
			&project.NotFoundError{Name: name, Tried: []string{filepath.Join(role.Path, subdirectory, name+".yml")}})
	}
	return path, found
}

func (u *unit) roleDocument(role *Role, subdirectory, name string, use roleUse) *yaml.Node {
	path, found := u.roleFile(role, subdirectory, name, use)
	if !found || isDir(path) {
		return nil
	}
	root, err := u.Files.Document(path)
	if err != nil {
		u.fail(use.pos, err)
	}
	u.read.note(path, root)
	return root
}

func (u *unit) roleVars(role *Role, subdirectory string, use roleUse) *value.Map {
	path, found := u.roleFile(role, subdirectory, cmp.Or(use.options.Text(subdirectory+"_from"), "main"), use)
	if !found {
		return nil
	}
	variables, err := u.Files.VarsAt(path, u.Rule)
	if err != nil {
		u.fail(use.pos, err)
	}
	u.read.noteVars(u.Files, path)
	return variables
}

// validation returns the task that checks a role's variables against its argument spec.
func (u *unit) validation(role *Role, meta *yaml.Node, entryPoint string, use roleUse, at place) []Step {
	entryPoint = strings.TrimSuffix(strings.TrimSuffix(entryPoint, ".yml"), ".yaml")
	spec := cmp.Or(u.roleDocument(role, "meta", "argument_specs", use), meta).Get("argument_specs").Get(entryPoint)
	if spec.IsNull() || use.options != nil && !use.options.Bool("rolespec_validate") {
		return nil
	}
	name := fmt.Sprintf("Validating arguments against arg spec '%s'", entryPoint)
	if summary := spec.Get("short_description"); !summary.IsNull() {
		name += " - " + summary.Text
	}
	// Descriptions quote templates freely, so nothing in a spec is rendered.
	args := value.NewMap(1).Set("argument_spec", &value.Map{})
	if options := spec.Get("options"); !options.IsNull() {
		args.Set("argument_spec", yaml.Decoder{}.Value(options))
	}
	args.Set("validate_args_context", value.NewMap(4).
		Set("type", value.Text("role")).
		Set("name", value.Text(role.Name)).
		Set("argument_spec_name", value.Text(entryPoint)).
		Set("path", value.Text(role.Path)))
	at.Tags = append(slices.Clip(at.Tags), "always")
	if !u.Tags.selects(at.Tags) {
		return nil
	}
	return []Step{u.addedTask(name, "validate_argument_spec", args, spec.Pos, at)}
}
