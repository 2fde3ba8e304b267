package playbook

import (
	"slices"
	"strings"
	"unicode"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// The keywords, by where they may stand. Each list adds to those it is joined with.
var (
	everywhereKeywords = strings.Fields(`any_errors_fatal become become_exe become_flags become_method become_user
		check_mode collections connection debugger diff environment ignore_errors ignore_unreachable module_defaults
		name no_log port remote_user run_once tags throttle timeout vars`)
	guardKeywords = []string{"not_if", "only_if", "creates", "removes"}
	stepKeywords  = slices.Concat(everywhereKeywords, guardKeywords,
		strings.Fields(`when delegate_to delegate_facts notify`))
	blockKeywords = slices.Concat(stepKeywords, strings.Fields(`block rescue always`))
	taskKeywords  = slices.Concat(stepKeywords, strings.Fields(`action local_action args async poll changed_when
		failed_when until retries delay loop loop_control register secret_results listen`))
	includeKeywords = slices.Concat(guardKeywords, strings.Fields(`action args collections debugger ignore_errors listen
		loop loop_control name no_log notify register run_once tags timeout vars when`))
	playKeywords = slices.Concat(
		everywhereKeywords,
		strings.Fields(`hosts user tasks pre_tasks post_tasks handlers roles
		vars_files vars_prompt gather_facts gather_subset gather_timeout fact_path force_handlers max_fail_percentage
		order serial strategy`),
	)
)

// Keywords lists the keywords of plays, blocks and tasks, sorted.
func Keywords() (play, block, task []string) {
	sorted := func(words []string) []string { return slices.Sorted(slices.Values(words)) }
	return sorted(playKeywords), sorted(blockKeywords), sorted(taskKeywords)
}

func (u *unit) unknownKeyword(key *yaml.Node, owner string, known []string) {
	hint := suggest.Hint(key.Text, known)
	switch key.Text {
	case "sudo", "su":
		hint = "use become"
	case "sudo_user", "su_user":
		hint = "use become_user"
	case "always_run":
		hint = "use check_mode: false"
	}
	u.failf(key.Pos, "%s has no keyword %q", owner, key.Text).hint(hint)
}

// inherit applies the keywords of n that its steps inherit, and returns their place.
func (u *unit) inherit(at place, n *yaml.Node) place {
	// The other keywords may need these two.
	if own := u.vars(n.Get("vars")); own != nil {
		at.Vars = u.Rule.Combine(at.Vars, own)
	}
	at.Collections = slices.Concat(u.words(n.Get("collections"), "collections"), at.Collections)

	for _, pair := range n.Pairs {
		name, node := pair.Key.Text, pair.Value
		if target, typ := at.slot(name); target != nil {
			*target = u.override(*target, node, name, typ)
		}
		switch name {
		case "when":
			conditions := u.conditions(node, name)
			at.When = slices.Concat(at.When, conditions)
			at.conditional = at.conditional || len(conditions) > 0
		case "tags":
			at.Tags = slices.Concat(at.Tags, u.tags(node, at))
		case "environment":
			for _, item := range oneOrMore(node) {
				if !item.IsText() || item.Text != "" {
					at.Environment = append(slices.Clip(at.Environment), u.typed(item, name, value.TypeMap))
				}
			}
		case "notify":
			outer := at.Notify
			at.Notify = u.notifications(node)
			if node.IsText() {
				at.Notify[0].Outer = outer
			}
		case "module_defaults":
			at.moduleDefaults = u.moduleDefaults(node, at)
		case "debugger":
			if node.IsNull() {
				at.Debugger = ""
				break
			}
			at.Debugger = Debugger(u.choice(node, name, "never", string(DebugAlways), string(DebugFailed),
				string(DebugUnreachable), string(DebugSkipped)))
		}
	}
	return at
}

// override returns what a keyword is for a step that writes it.
func (u *unit) override(outer *Setting, n *yaml.Node, keyword string, typ value.Type) *Setting {
	own := u.typed(n, keyword, typ)
	switch {
	case own == nil && nullInherits(keyword):
		return outer
	case own != nil && keyword != "delegate_to": // An omitted delegate is none at all.
		own.Outer = outer
		own.NullInherits = nullInherits(keyword)
	}
	return own
}

// nullInherits reports whether a keyword that is null keeps the value of its block or play. In Ansible none does,
// but a slip in one of these two would change a node in a check, or show a secret.
func nullInherits(keyword string) bool { return keyword == "check_mode" || keyword == "no_log" }

// forgives reports whether the failure of a task that is written here may be ignored or rescued.
func (at place) forgives() bool {
	text, literal := at.IgnoreErrors.Literal()
	return at.rescued || at.IgnoreErrors != nil && (!literal || text == "True")
}

// slot returns where a plain keyword is kept, and its type.
func (in *Inherited) slot(keyword string) (**Setting, value.Type) {
	switch keyword {
	case "become":
		return &in.Become, value.TypeBool
	case "become_user":
		return &in.BecomeUser, value.TypeText
	case "become_method":
		return &in.BecomeMethod, value.TypeText
	case "become_flags":
		return &in.BecomeFlags, value.TypeText
	case "become_exe":
		return &in.BecomeExe, value.TypeText
	case "connection":
		return &in.Connection, value.TypeText
	case "remote_user", "user":
		return &in.RemoteUser, value.TypeText
	case "port":
		return &in.Port, value.TypeInt
	case "delegate_to":
		return &in.DelegateTo, value.TypeText
	case "delegate_facts":
		return &in.DelegateFacts, value.TypeBool
	case "run_once":
		return &in.RunOnce, value.TypeBool
	case "throttle":
		return &in.Throttle, value.TypeInt
	case "timeout":
		return &in.Timeout, value.TypeFloat
	case "check_mode":
		return &in.CheckMode, value.TypeBool
	case "diff":
		return &in.Diff, value.TypeBool
	case "no_log":
		return &in.NoLog, value.TypeBool
	case "ignore_errors":
		return &in.IgnoreErrors, value.TypeBool
	case "ignore_unreachable":
		return &in.IgnoreUnreachable, value.TypeBool
	case "any_errors_fatal":
		return &in.AnyErrorsFatal, value.TypeBool
	}
	return nil, ""
}

// Holds reports whether s is one of these very keywords.
func (in *Inherited) Holds(s *Setting) bool {
	return slices.Contains(in.Environment, s) || slices.ContainsFunc(stepKeywords, func(keyword string) bool {
		slot, _ := in.slot(keyword)
		return slot != nil && *slot == s
	})
}

// typed reads a keyword, and converts it now if it is literal.
func (u *unit) typed(n *yaml.Node, keyword string, typ value.Type) *Setting {
	s := u.setting(n)
	if s == nil || s.Value.Kind() == value.KindOpaque {
		return s
	}
	converted, ok := value.Convert(s.Value, typ)
	if !ok || typ == value.TypeText && n.Kind != yaml.Scalar {
		u.failf(n.Pos, "%s must be %s, not %s", keyword, typ.Article(), value.Repr(s.Value)).failsOnlyItsTask()
		return s
	}
	return &Setting{Value: converted, Pos: n.Pos}
}

func (u *unit) conditions(n *yaml.Node, keyword string) []*jinja.Expr {
	var conditions []*jinja.Expr
	for _, item := range oneOrMore(n) {
		switch {
		case item.Kind == yaml.Sequence:
			conditions = append(conditions, u.conditions(item, keyword)...)
		case item.Kind == yaml.Mapping:
			u.failf(item.Pos, "%s takes an expression, or a list of them", keyword).
				hint(`quote an expression that holds ": "`)
		case item.Unsafe():
			u.failf(item.Pos, "%s is marked !unsafe, so it cannot be evaluated", keyword)
		case item.IsNull(): // An empty item holds, as empty text does.
		case !item.IsText():
			conditions = append(conditions, jinja.NewExpr(value.Repr(u.decode(item)), item.Pos))
		case strings.TrimSpace(item.Text) != "":
			conditions = append(conditions, jinja.NewExpr(item.Text, item.Pos))
		}
	}
	return conditions
}

// vars reads a map of variables, or the list of maps that older playbooks have.
func (u *unit) vars(n *yaml.Node) *value.Map {
	var all *value.Map
	for _, item := range oneOrMore(n) {
		for _, pair := range u.pairs(item, "vars") {
			u.checkVariableName(pair.Key)
		}
		variables, _ := u.decode(item).(*value.Map)
		all = u.Rule.Combine(all, variables)
		u.variables = append(u.variables, item)
	}
	return all
}

// ValidName reports whether a variable may be called name.
func ValidName(name string) bool {
	for i, r := range name {
		if r > unicode.MaxASCII || r != '_' && !unicode.IsLetter(r) && (i == 0 || !unicode.IsDigit(r)) {
			return false
		}
	}
	return name != ""
}

func (u *unit) checkVariableName(n *yaml.Node) {
	if !ValidName(n.Text) {
		u.failf(n.Pos, "%q is not a valid variable name", n.Text).
			hint("use letters, digits and underscores, and start with no digit")
	}
}

func (u *unit) notifications(n *yaml.Node) []Notification {
	var notifications []Notification
	for _, item := range oneOrMore(n) {
		handler, timing := item, Delayed
		if item.Kind == yaml.Mapping {
			u.onlyKeywords(item, "a notification", "handler", "timing")
			handler = item.Get("handler")
			if handler.IsNull() {
				u.failf(item.Pos, "a notification needs a handler").hint(`quote a handler's name that holds ": "`)
			}
			if node := item.Get("timing"); node != nil {
				timing = Timing(u.choice(node, "timing", string(Delayed), string(Immediately), string(Before)))
			}
		}
		if !handler.IsNull() {
			notifications = append(notifications, Notification{Handler: *u.setting(handler), Timing: timing})
		}
	}
	return notifications
}

func (u *unit) onlyKeywords(n *yaml.Node, owner string, known ...string) {
	for _, pair := range u.pairs(n, owner) {
		if !slices.Contains(known, pair.Key.Text) {
			u.unknownKeyword(pair.Key, owner, known)
		}
	}
}

func (u *unit) choice(n *yaml.Node, keyword string, choices ...string) string {
	if !slices.Contains(choices, n.Text) {
		u.failf(n.Pos, "%s must be one of %s, not %q", keyword, strings.Join(choices, ", "), n.Text).
			hint(suggest.Hint(n.Text, choices))
	}
	return n.Text
}
