package playbook

import (
	"crypto/sha256"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

type fragmentKey struct {
	task *Task
	args string
	file project.Version
	// changes stands for what has changed in the other files since the fragment was first compiled.
	changes [sha256.Size]byte
}

func keyOf(t *Task, args *value.Map, found []project.Version) fragmentKey {
	key := fragmentKey{task: t, args: value.Repr(args)}
	for _, version := range found {
		if version.Path != "" {
			key.file = version
		} else {
			key.changes = version.SHA256
		}
	}
	return key
}

type loadedFragment struct {
	fragment *Fragment
	err      error
}

// importSteps puts the steps of import_tasks or import_role in the task's stead.
func (u *unit) importSteps(t *Task, at place) []Step {
	for _, pair := range t.Node.Pairs {
		if name := pair.Key.Text; t.Loop != nil && (name == "loop" || strings.HasPrefix(name, "with_")) {
			u.failf(pair.Key.Pos, "%s cannot loop", t.Action).
				hint("use " + strings.Replace(t.Entry.Name, "import", "include", 1))

		} else if slices.Contains(resultKeywords, name) {
			u.warnings = append(u.warnings, source.Errorf(pair.Key.Pos, "%s has no effect on %s", name, t.Action).
				WithHint("put it on the imported tasks"))
		}
	}
	if t.Fault != nil {
		return []Step{t}
	}
	args := &value.Map{}
	for name, v := range t.Args.All() {
		rendered, ok := u.staticValue(v, t.ArgPos(&value.ArgError{Name: name}), at)
		if !ok {
			return nil
		}
		if rendered != jinja.Omit || name == "file" || name == "name" {
			args.Set(name, value.Text(value.String(rendered)))
		}
	}
	block := &Block{Entry: u.blockEntry(t.Node, at)}
	if t.Entry.Name == "import_role" {
		block.Body = u.role(u.roleUseOf(t, args), at)
	} else if args.Has("file") {
		block.Body = u.tasksFile(args.Text("file"), t.ArgPos(&value.ArgError{Name: "file"}), at)
	}
	if t.Listen != nil {
		Walk(block.Body, func(handler *Task) { handler.Listen = slices.Concat(handler.Listen, t.Listen) })
	}
	return block.unlessEmpty()
}

func findTasksFile(name string, at place) (string, error) {
	search := project.SearchPath{at.dir}
	if at.Role != nil {
		search = append(search, at.Role.Path)
	}
	path, err := search[:1].Find("", name)
	if err != nil {
		path, err = slices.Concat(search, at.Search).Find("tasks", name)
	}
	return path, err
}

func (u *unit) tasksFile(name string, pos source.Pos, at place) []Step {
	// The first place to look need not be asked again about a file that has been read there.
	if path := filepath.Join(at.dir, name); filepath.IsLocal(name) && name[0] != '~' && u.sound.documents[path] != nil {
		return u.tasksAt(path, pos, at)
	}
	path, err := findTasksFile(name, at)
	if err != nil {
		u.fail(pos, err)
		return nil
	}
	return u.tasksAt(path, pos, at)
}

func (u *unit) tasksAt(path string, pos source.Pos, at place) []Step {
	root, at, ok := u.importFile(path, pos, at)
	if !ok {
		return nil
	}
	at.Search = searchPath(at)
	return u.steps(root, "a file of tasks", at)
}

// searchPath lists the roles that lead to a place, its directory, and the playbook's.
func searchPath(at place) project.SearchPath {
	var search project.SearchPath
	for role := at.Role; role != nil; role = role.Parent {
		search = append(search, role.Path)
	}
	return slices.Compact(append(search, at.dir, at.play.Dir))
}

// prepareInclude readies include_tasks or include_role. Its own keywords stay
// with it; what it brings in inherits from outer, and from `apply`.
func (u *unit) prepareInclude(t *Task, actionKey *yaml.Node, outer place) {
	t.Kind = IncludeTasks
	if t.Entry.Name == "include_role" {
		t.Kind = IncludeRole
	}
	switch t.Entry.Name {
	case "include":
		// The old `include` handed all its keywords on, as an import does.
		t.inner = u.inherit(outer, withoutKey(t.Node, actionKey))
		t.inner.When = outer.When
	default:
		for _, pair := range t.Node.Pairs {
			name := pair.Key.Text
			if pair.Key != actionKey && slices.Contains(taskKeywords, name) && !slices.Contains(includeKeywords, name) {
				u.failf(pair.Key.Pos, "%s cannot take %s", t.Action, name).
					hint("put it under the include's `apply`, or use an import")
			}
		}
		t.inner = outer
		t.inner.Collections = t.Collections
		if apply := t.ArgNodes["apply"].Value; apply != nil {
			u.onlyKeywords(
				apply,
				"apply",
				slices.DeleteFunc(slices.Clone(stepKeywords),
					func(k string) bool { return slices.Contains(guardKeywords, k) })...)
			t.inner = u.inherit(t.inner, apply)
			t.Args.Delete("apply")
		}
	}
	// Hiding an include must hide what it brings in.
	if t.inner.NoLog == nil {
		t.inner.NoLog = t.NoLog
	}
	t.inner.conditional = true
	t.inner.open = nil

	literal := t.Fault == nil && t.MoreArgs == nil && t.Args.Len() > 0
	EachTemplate(t.Args, func(Analysable) { literal = false })
	if literal {
		u.preload(t, t.Args, t.Args.Text("file")+t.Args.Text("name")+"/"+t.Args.Text("tasks_from"))
	}
}

// preload compiles a fragment ahead of the run, so that plan and lint see into it.
func (u *unit) preload(t *Task, args *value.Map, identity string) {
	identity = t.inner.dir + ":" + identity
	if slices.Contains(t.inner.preloading, identity) || *u.budget < 0 {
		return
	}
	t.inner.preloading = append(slices.Clip(t.inner.preloading), identity)
	inner := &unit{Compiler: u.Compiler, budget: u.budget, sound: u.sound}
	fragment := inner.fragment(t, args)
	u.warnings, u.variables = append(u.warnings, inner.warnings...), append(u.variables, inner.variables...)
	switch {
	case len(inner.errs) == 0:
		t.Preloaded = fragment
	case t.inner.conditional:
		u.warnings = append(u.warnings, inner.errs...)
	default:
		u.errs = append(u.errs, inner.errs...)
	}
}

// FindInclude tells [Compiler.Load] in which state an include's files are now. That is the file that an include_tasks
// names, unless it is as it was preloaded, and then a version without a path if any file has changed since it was compiled.
func (c *Compiler) FindInclude(t *Task, args *value.Map) (found []project.Version) {
	first := t.Preloaded
	if first == nil {
		found = c.findOwnFile(t, args)
		c.mu.Lock()
		first = c.fragments[keyOf(t, args, found)].fragment
		c.mu.Unlock()
	}
	if first == nil {
		return found
	}
	digest, changed := first.read.changes(c.Files)
	if !changed {
		return found
	}
	return append(c.findOwnFile(t, args), project.Version{SHA256: digest})
}

// findOwnFile returns none for a role, and for a file whose fault [Compiler.Load] will report.
func (c *Compiler) findOwnFile(t *Task, args *value.Map) []project.Version {
	if t.Kind != IncludeTasks {
		return nil
	}
	path, err := findTasksFile(args.Text("file"), t.inner)
	if err != nil {
		return nil
	}
	version, err := c.Files.Remember(path)
	if err != nil {
		return nil
	}
	return []project.Version{version}
}

// Load returns what an include or a custom resource brings in, given its
// rendered arguments and what [Compiler.FindInclude] has found.
func (c *Compiler) Load(t *Task, args *value.Map, found []project.Version) (*Fragment, error) {
	if t.Preloaded != nil && len(found) == 0 {
		return t.Preloaded, nil
	}
	key := keyOf(t, args, found)
	c.mu.Lock()
	defer c.mu.Unlock()
	if loaded, ok := c.fragments[key]; ok {
		return loaded.fragment, loaded.err
	}
	u := c.newUnit()
	u.included = key.file
	fragment := u.fragment(t, args)
	err := u.err()
	// An earlier task may yet write a file that is missing now.
	if _, missing := errors.AsType[*project.NotFoundError](err); !missing {
		if c.fragments == nil {
			c.fragments = map[fragmentKey]loadedFragment{}
		}
		c.fragments[key] = loadedFragment{fragment, err}
	}
	return fragment, err
}

func (u *unit) fragment(t *Task, args *value.Map) *Fragment {
	u.read = &readings{texts: map[string]string{}}
	fragment, at := &Fragment{read: u.read}, t.inner
	u.dynamic = at.conditional
	// Its parameters serve the imports inside it, and outrank these when it runs.
	at.Vars = u.Rule.Combine(at.Vars, t.OwnVars)
	if at.handler {
		at.handler = false
		at.Tags = append(slices.Clip(at.Tags), "always")
	}
	switch t.Kind {
	case IncludeTasks:
		pos := t.ArgPos(&value.ArgError{Name: "file"})
		if path := u.included.Path; path != "" {
			fragment.Name = path
			fragment.Steps = u.tasksAt(path, pos, at)
			break
		}
		fragment.Name, _ = findTasksFile(args.Text("file"), at)
		fragment.Steps = u.tasksFile(args.Text("file"), pos, at)
	case IncludeRole:
		use := u.roleUseOf(t, args)
		fragment.Name = use.name
		fragment.Steps = u.role(use, at)
	case CustomResource:
		at.dir = filepath.Dir(t.resource.Path)
		at.Search = slices.Concat(project.SearchPath{filepath.Dir(at.dir), at.dir}, at.Search)
		fragment.Name = t.Entry.Name
		fragment.Steps = u.steps(t.resource.tasks, "tasks", at)
		Walk(fragment.Steps, func(step *Task) {
			if step.RunOnce != nil {
				u.failf(step.RunOnce.Pos, "a step of a custom resource runs for each host by itself").
					hint("put run_once on the call")
			}
		})
		u.handlers = append(u.handlers, u.handlerList(t.resource.handlers, at)...)
		u.checkNotifications(func(visit func(*Task)) { Walk(fragment.Steps, visit) }, u.handlers)
	}
	fragment.Handlers = u.handlers
	fragment.Public = u.roles
	return fragment
}

// resultKeywords are about a task's result, which an import does not have.
var resultKeywords = []string{
	"register", "until", "retries", "delay", "changed_when", "failed_when", "async", "poll", "secret_results",
}
