package playbook

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
)

func (u *unit) playbook(root *yaml.Node, at place) []*Play {
	if root.IsNull() || root.Kind == yaml.Sequence && len(root.Items) == 0 {
		u.failf(root.Pos, "the playbook is empty").hint("a playbook is a list of plays, each starting with `- hosts:`")
	}
	var plays []*Play
	for _, n := range u.items(root, "a playbook") {
		if n.Kind != yaml.Mapping {
			u.failf(n.Pos, "a play must be a map").hint("start it with `- hosts:`")
			continue
		}
		imported := slices.IndexFunc(n.Pairs,
			func(p yaml.Pair) bool { return ansiblename.Short(p.Key.Text) == "import_playbook" })
		if imported >= 0 {
			plays = append(plays, u.importPlaybook(n, n.Pairs[imported], at)...)
		} else {
			plays = append(plays, u.play(n, at))
		}
	}
	return plays
}

func (u *unit) importPlaybook(n *yaml.Node, target yaml.Pair, at place) []*Play {
	u.onlyKeywords(n, "import_playbook", target.Key.Text, "name", "vars", "tags", "when")
	at = u.inherit(at, n)
	name, ok := u.staticText(u.decode(target.Value), target.Value.Pos, at)
	if !ok {
		return nil
	}
	path, err := project.SearchPath{at.dir}.Find("", name)
	if inCollection, found := FindInCollection(name, u.CollectionsPath); found && err != nil {
		path, err = inCollection, nil
	}
	if err != nil {
		u.fail(target.Value.Pos, err)
		return nil
	}
	root, at, ok := u.importFile(path, target.Value.Pos, at)
	if !ok {
		return nil
	}
	return u.playbook(root, at)
}

// importFile reads a file, and returns the place inside it.
func (u *unit) importFile(path string, pos source.Pos, at place) (*yaml.Node, place, bool) {
	at, ok := u.enter(at, path, pos)
	if !ok {
		return nil, at, false
	}
	root, err := u.document(path)
	if err != nil {
		u.fail(pos, err)
		return nil, at, false
	}
	u.read.note(path, root)
	at.dir = filepath.Dir(path)
	return root, at, true
}

func (u *unit) document(path string) (*yaml.Node, error) {
	if path == u.included.Path {
		return u.Files.DocumentOf(u.included)
	}
	if root := u.sound.documents[path]; root != nil {
		return root, nil
	}
	root, err := u.Files.Document(path)
	if err == nil {
		u.sound.documents[path] = root
	}
	return root, err
}

func (u *unit) play(n *yaml.Node, at place) *Play {
	u.onlyKeywords(n, "a play", playKeywords...)
	play := &Play{
		Pos: n.Pos, Dir: at.dir, Name: u.setting(n.Get("name")), Hosts: u.setting(n.Get("hosts")),
		Serial:            u.setting(n.Get("serial")),
		MaxFailPercentage: u.setting(n.Get("max_fail_percentage")),
		Order:             u.literalChoice(n.Get("order"), "order", Orders()),
		ForceHandlers:     u.typed(n.Get("force_handlers"), "force_handlers", value.TypeBool),
		GatherFacts:       u.typed(n.Get("gather_facts"), "gather_facts", value.TypeBool),
		Prompts:           u.prompts(n.Get("vars_prompt")),
	}
	if play.Hosts == nil {
		u.failf(n.Pos, "a play needs hosts").hint("add `hosts: all`, or a group's name")
	}
	if user := n.Get("user"); user != nil && n.Get("remote_user") != nil {
		u.failf(user.Pos, "both user and remote_user are set for this play").hint("remove user, the older name")
	}
	imported := at.Vars
	u.Bridge.Add(at.dir)
	at.play = play
	at.Search = project.SearchPath{at.dir}
	at.resourceDirs = &[]string{}
	at.Collections = slices.Concat(ownCollection(at.dir), at.Collections)
	at.Inherited = u.configured(at.Inherited)
	at = u.inherit(at, n)
	play.Strategy = u.strategy(n.Get("strategy"), n.Pos, &at)
	play.Vars = u.Rule.Combine(at.Vars, imported)
	play.Tags = at.Tags
	at.Vars = nil
	u.handlers, u.roles = nil, nil
	u.varsFiles(n.Get("vars_files"), at)
	play.Gather = u.gatherTask(n, at)
	// A play that has tags gathers only when they are chosen.
	if len(play.Tags) > 0 && !u.Tags.selects(play.Tags) {
		play.GatherFacts = &Setting{Value: value.Bool(false), Pos: n.Pos}
	}

	// Roles come first, so that every section finds their custom resources.
	var roles []Step
	u.mayHaveEnded = mayEnd(n.Get("pre_tasks"))
	for _, item := range u.items(n.Get("roles"), "roles") {
		roles = append(roles, u.listedRole(item, at, u.Behaviour.PrivateRoleVars)...)
	}
	endedByRoles := u.mayHaveEnded
	u.mayHaveEnded = false
	first := u.steps(n.Get("pre_tasks"), "pre_tasks", at)
	u.mayHaveEnded = u.mayHaveEnded || endedByRoles
	play.Sections = [3][]Step{
		first,
		append(roles, u.steps(n.Get("tasks"), "tasks", at)...),
		u.steps(n.Get("post_tasks"), "post_tasks", at),
	}
	own := u.handlerList(n.Get("handlers"), at)
	play.Handlers = slices.Concat(u.handlers, own)
	play.Roles = u.roles
	u.checkNotifications(play.Walk, play.Handlers)
	return play
}

// Orders lists the values of the `order` keyword.
func Orders() []string {
	return []string{"inventory", "reverse_inventory", "sorted", "reverse_sorted", "shuffle"}
}

func (u *unit) literalChoice(n *yaml.Node, keyword string, choices []string) *Setting {
	s := u.setting(n)
	if text, literal := s.Literal(); literal {
		s.Value = value.Text(u.choice(&yaml.Node{Pos: n.Pos, Text: ansiblename.Short(text)}, keyword, choices...))
	}
	return s
}

func (u *unit) gatherTask(play *yaml.Node, at place) *Task {
	if len(at.Tags) == 0 {
		at.Tags = []string{"always"}
	}
	if !(TagFilter{Skip: u.Tags.Skip}).selects(at.Tags) && !slices.Contains(at.Tags, "never") {
		return nil
	}
	args := &value.Map{}
	for _, name := range []string{"gather_subset", "gather_timeout", "fact_path"} {
		if n := play.Get(name); !n.IsNull() {
			args.Set(name, u.decode(n))
		}
	}
	at.RunOnce = nil // Each host has facts of its own.
	return u.addedTask("Gathering Facts", "gather_facts", args, play.Pos, at)
}

// addedTask is a task that muster adds of its own accord.
func (u *unit) addedTask(name, action string, args *value.Map, pos source.Pos, at place) *Task {
	t := u.newTask(pos, at)
	t.Name = &Setting{Value: value.Text(name), Pos: pos}
	t.Action = action
	t.ActionPos = pos
	t.Args = args
	t.Notify = nil
	u.resolve(t, at)
	return t
}

func (u *unit) prompts(n *yaml.Node) []Prompt {
	var prompts []Prompt
	for _, item := range oneOrMore(n) {
		u.onlyKeywords(item, "vars_prompt", "name", "prompt", "default", "private", "confirm", "encrypt", "salt",
			"salt_size", "unsafe")
		if item.Get("name").IsNull() {
			u.failf(item.Pos, "an entry of vars_prompt needs a name")
			continue
		}
		u.checkVariableName(item.Get("name"))
		flag := func(name string, absent bool) bool {
			s := u.typed(item.Get(name), name, value.TypeBool)
			return s == nil && absent || s != nil && value.Truthy(s.Value)
		}
		prompt := Prompt{
			Name: item.Get("name").Text, Prompt: u.setting(item.Get("prompt")), Default: u.setting(item.Get("default")),
			Private: flag("private", true), Confirm: flag("confirm", false),
		}
		prompt.Encrypt, _ = u.setting(item.Get("encrypt")).Literal()
		if s := u.setting(item.Get("salt")); s != nil {
			prompt.Salt = s.Value
		}
		if s := u.setting(item.Get("salt_size")); s != nil {
			prompt.SaltSize = s.Value
		}
		prompts = append(prompts, prompt)
	}
	return prompts
}

// varsFiles reads the files that have literal names. A name with a template may
// differ from host to host, so the engine reads it.
func (u *unit) varsFiles(n *yaml.Node, at place) {
	for _, item := range oneOrMore(n) {
		file := VarsFile{Pos: item.Pos}
		for _, name := range oneOrMore(item) {
			file.Names = append(file.Names, u.decode(name))
		}
		literal := !slices.ContainsFunc(file.Names,
			func(name value.Value) bool { return name.Kind() == value.KindOpaque })
		// What the play can tell without a host also serves its imports and `hosts`.
		names, err := u.static(file.Names, at)
		var path string
		if err == nil {
			path, err = FindVarsFile(at.play.Dir, names.(value.List))
		}
		if err == nil {
			file.Vars, err = u.Files.VarsAt(path, u.Rule)
		}
		if literal {
			file.Names = nil
			if info, err := os.Stat(path); err == nil && (info.IsDir() || info.Mode().IsRegular()) {
				file.Path = path
			}
			if err != nil {
				u.fail(item.Pos, err)
			}
		}
		at.play.VarsFiles = append(at.play.VarsFiles, file)
	}
}

// FindVarsFile returns the first of the alternatives of a vars_files entry that exists.
func FindVarsFile(playDir string, names value.List) (path string, err error) {
	err = &project.NotFoundError{}
	for _, name := range names {
		path, err = (project.SearchPath{playDir}).Find("vars", value.String(name))
		if err == nil {
			break
		}
	}
	return path, err
}
