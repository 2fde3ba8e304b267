package playbook

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

const (
	// MaxNesting bounds imports within imports, and includes within includes.
	MaxNesting = 200
	// maxTasks stops files that import each other many times over.
	maxTasks = 1_000_000
)

// Compiler turns files into plans, and at converge time loads what includes name.
type Compiler struct {
	Files   *project.Files
	Catalog *catalog.Catalog
	Bridge  Bridge
	Env     *jinja.Env
	Secrets *mask.Set
	// Host serves the templates that are rendered while compiling, such as an import's path.
	Host func(project.SearchPath) jinja.Host
	// HasLookup reports whether a lookup exists, and LookupNames lists them for hints.
	HasLookup   func(name string) bool
	LookupNames func() []string
	// LookupInPython reports whether one runs through the bridge.
	LookupInPython func(name string) bool

	Extra                      *value.Map
	Rule                       vars.Rule
	Tags                       TagFilter
	RolesPath, CollectionsPath []string
	Behaviour                  config.Behaviour

	mu        sync.Mutex
	fragments map[fragmentKey]loadedFragment
	named     map[fragmentKey]*Task
}

// unit is one compilation: a playbook, or a fragment.
type unit struct {
	*Compiler
	errs, warnings []*source.Error
	variables      []*yaml.Node
	tasks          int
	// dynamic is set for what an include brings in.
	dynamic bool
	// mayHaveEnded is set past a meta task that may end the play, or a role, for a host.
	mayHaveEnded bool
	// included, if set, is the version in which the include's own file is to be read.
	included project.Version
	// read is nil unless the unit is a fragment.
	read *readings
	// budget counts down the tasks of a unit and of all that it preloads.
	budget *int
	// sound is shared with them too.
	sound *soundParts
	// unrunnable counts the errors that are a module, an action or a function that does not exist.
	unrunnable int
	// handlers and roles collect what roles bring in.
	handlers []*Task
	roles    []*Role
}

// place is where a step is written: all that it takes from its surroundings.
type place struct {
	Inherited
	play *Play
	// dir holds the file being read.
	dir            string
	moduleDefaults map[string]*yaml.Node
	// open lists the files and roles that lead here by static imports, and
	// preloading those that lead here in any way.
	open, preloading []string
	conditional      bool
	// rescued is set inside a block that has a rescue.
	rescued bool
	handler bool
	// resourceDirs are the directories of the play's roles.
	resourceDirs *[]string
}

func (c *Compiler) newUnit() *unit {
	budget := maxTasks
	return &unit{Compiler: c, budget: &budget, sound: newSoundParts()}
}

// Compile reads playbooks. Along with all their errors, it returns as much of
// the plan as could be understood.
func (c *Compiler) Compile(paths []string) (*Plan, error) {
	u := c.newUnit()
	plan := &Plan{}
	for _, path := range paths {
		absolute, err := c.playbookPath(path)
		if err != nil {
			return plan, err
		}
		root, err := c.Files.Document(absolute)
		if errors.Is(err, fs.ErrNotExist) {
			return plan, &project.NotFoundError{Name: path, Tried: []string{absolute}}
		} else if err != nil {
			u.fail(source.Pos{}, err)
			continue
		}
		plan.Plays = append(
			plan.Plays,
			u.playbook(root, place{dir: filepath.Dir(absolute), open: []string{absolute}})...)
	}
	plan.Warnings = source.Distinct(u.warnings)
	plan.Variables = u.variables
	for _, fault := range u.errs {
		if errors.Is(fault, ErrUnknownFunction) {
			u.unrunnable++
		}
	}
	plan.Whole = u.unrunnable == len(u.errs)
	return plan, u.err()
}

// CompileText compiles a playbook that is in no file, as if it were in dir.
func (c *Compiler) CompileText(root *yaml.Node, dir string) (*Plan, error) {
	u := c.newUnit()
	plays := u.playbook(root, place{dir: dir})
	return &Plan{Plays: plays, Warnings: source.Distinct(u.warnings)}, u.err()
}

func (u *unit) err() error {
	faults := source.Distinct(u.errs)
	rank := map[*source.File]int{}
	for i, fault := range slices.Backward(faults) {
		rank[fault.Pos.File] = i
	}
	slices.SortStableFunc(faults, func(a, b *source.Error) int {
		return cmp.Or(rank[a.Pos.File]-rank[b.Pos.File], a.Pos.Line-b.Pos.Line)
	})
	var errs []error
	for _, err := range faults {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (u *unit) fail(pos source.Pos, err error) {
	u.errs = append(u.errs, source.At(pos, err))
}

func (u *unit) failf(pos source.Pos, format string, args ...any) recorded {
	err := source.Errorf(pos, format, args...)
	u.errs = append(u.errs, err)
	return recorded{err}
}

// recorded is an error that the unit has taken, and that may still get a hint.
type recorded struct{ err *source.Error }

func (r recorded) hint(text string) { r.err.Hint = text }

// errOfTask is the cause of an error in a keyword that the task would find too, and fail on.
var errOfTask = errors.New("fails its task")

func (r recorded) failsOnlyItsTask() { r.err.Cause = errOfTask }

// spareKeywords makes warnings of such errors, from the given one on, unless they would surely stop the run.
func (u *unit) spareKeywords(t *Task, from int) {
	if t.failureStopsRun() {
		return
	}
	own := slices.Clone(u.errs[from:])
	u.errs = u.errs[:from]
	for _, err := range own {
		if errors.Is(err, errOfTask) {
			u.warnings = append(u.warnings, err)
		} else {
			u.errs = append(u.errs, err)
		}
	}
}

// failureStopsRun reports whether the task is sure to be reached, with nothing to take up its failure.
func (t *Task) failureStopsRun() bool { return !t.Conditional && !t.avoidable && !t.forgiven }

// fault records what is wrong with a task. It stops the compile only if it would surely stop the run: published
// roles are full of branches for other systems. Nothing forgives a module that does not exist, as in Ansible.
func (u *unit) fault(t *Task, err *source.Error) {
	if t.failureStopsRun() || !t.Conditional && t.Entry == nil {
		u.errs = append(u.errs, err)
		if t.Entry == nil && t.Fault == nil {
			t.Fault = err
			u.unrunnable++
		}
		return
	}
	u.failWhenReached(t, err)
}

func (u *unit) failWhenReached(t *Task, err *source.Error) {
	u.warnings = append(u.warnings, err)
	if t.Fault == nil {
		t.Fault = err
	}
}

func (u *unit) decode(n *yaml.Node) value.Value { return u.Files.Decoder().Value(n) }

func (u *unit) setting(n *yaml.Node) *Setting {
	if n.IsNull() {
		return nil
	}
	return &Setting{Value: u.decode(n), Pos: n.Pos}
}

// static renders a value with the variables that are known before any host is.
func (u *unit) static(v value.Value, at place) (value.Value, error) {
	scope := &vars.Scope{Rule: u.Rule}
	magic := value.NewMap(3).Set("playbook_dir", value.Text(at.dir))
	for _, name := range RoleVariables {
		if v, defined := at.Role.Variable(name); defined {
			magic.Set(name, v)
		}
	}
	role := cmp.Or(at.Role, &Role{})
	scope.Layers = []vars.Layer{magic, u.Extra, role.Params, at.Vars, role.Vars}
	if at.play != nil {
		magic.Set("playbook_dir", value.Text(at.play.Dir))
		for _, file := range slices.Backward(at.play.VarsFiles) {
			scope.Layers = append(scope.Layers, file.Vars)
		}
		scope.Layers = append(scope.Layers, at.play.Vars)
	}
	scope.Layers = append(scope.Layers, role.Defaults)
	for _, other := range slices.Backward(u.roles) {
		scope.Layers = append(scope.Layers, other.OwnVars, other.OwnDefaults)
	}
	search := at.Search
	if search == nil {
		search = project.SearchPath{at.dir}
	}
	return (&jinja.Context{Env: u.Env, Scope: scope, Host: u.Host(search), Secrets: u.Secrets}).Resolve(v)
}

// staticText is staticValue for a name.
func (u *unit) staticText(v value.Value, pos source.Pos, at place) (string, bool) {
	rendered, ok := u.staticValue(v, pos, at)
	if !ok {
		return "", false
	}
	return value.String(rendered), true
}

// staticValue is static for what an import needs, and reports its failure.
func (u *unit) staticValue(v value.Value, pos source.Pos, at place) (value.Value, bool) {
	rendered, err := u.static(v, at)
	if err != nil {
		placed := *source.At(pos, err)
		if errors.Is(err, jinja.ErrUndefined) {
			placed.Hint = "an import is resolved before any host is known; use an include, or set the variable in the play or with -e"
		}
		u.errs = append(u.errs, &placed)
		return nil, false
	}
	return rendered, true
}

// enter returns the place inside an imported file or role, unless that would be a cycle.
func (u *unit) enter(at place, path string, pos source.Pos) (place, bool) {
	switch {
	case slices.Contains(at.open, path):
		u.failf(pos, "%s imports itself", u.Files.Shown(path)).
			hint("break the cycle, or use an include with a `when` that ends it")
	case len(at.open) >= MaxNesting:
		u.failf(pos, "imports nest deeper than the limit of %d", MaxNesting)
	case *u.budget < 0:
		u.failf(source.Pos{}, "the playbook expands to more than the limit of %d tasks", maxTasks)
	default:
		*u.budget--
		at.open = append(slices.Clip(at.open), path)
		return at, true
	}
	return at, false
}

// items returns the entries of a list, or reports that what is called name is none.
func (u *unit) items(n *yaml.Node, name string) []*yaml.Node {
	if n.IsNull() {
		return nil
	}
	if n.Kind != yaml.Sequence {
		u.failf(n.Pos, "%s must be a list", name).hint("start each entry with `- `")
	}
	return n.Items
}

// pairs is items for a map.
func (u *unit) pairs(n *yaml.Node, name string) []yaml.Pair {
	if n.IsNull() {
		return nil
	}
	if n.Kind != yaml.Mapping {
		u.failf(n.Pos, "%s must be a map", name).hint("write each entry as `key: value`")
	}
	return n.Pairs
}

// oneOrMore returns the entries of a list, or a lone value as a list of one.
func oneOrMore(n *yaml.Node) []*yaml.Node {
	switch {
	case n.IsNull():
		return nil
	case n.Kind == yaml.Sequence:
		return n.Items
	}
	return []*yaml.Node{n}
}

// words reads one word, or a list of them.
func (u *unit) words(n *yaml.Node, name string) []string {
	var words []string
	for _, item := range oneOrMore(n) {
		if item.Kind != yaml.Scalar {
			u.failf(item.Pos, "%s takes a name, or a list of names", name)
		}
		words = append(words, item.Text)
	}
	return words
}
