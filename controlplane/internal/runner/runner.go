// Package runner wires the compiler, the engine, transports, lookups and plugins
// together for one project.
package runner

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/lookups"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/external/secretstore"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bridge"
	"github.com/musterfleet/muster/controlplane/internal/release"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// DefaultForks is how many hosts work at once when nothing caps them.
const DefaultForks = 1000

// Linked is what the muster binary links beside the control plane.
type Linked struct {
	// Self is the binary, which can be started as an executor or as the bundled plugin.
	Self    string
	Modules []module.Module
	Bundled action.Plugin
}

// Request describes a project and how to run it.
type Request struct {
	engine.Options
	Playbooks, Inventories []string
	// MoreHosts, if set, adds to what the inventories list.
	MoreHosts func(into *inventory.Inventory, warn func(string)) error
	// ExtraVars are as -e takes them.
	ExtraVars []string
	// MoreVars, if set, gives variables that beat even those.
	MoreVars func(*project.Files) (*value.Map, error)
	// LimitPattern is as -l takes it.
	LimitPattern               string
	Tags                       playbook.TagFilter
	Rule                       vars.Rule
	RolesPath, CollectionsPath []string
	PluginPaths                config.PluginPaths
	// StdoutCallback, if set, is the callback that writes the output in place of muster.
	StdoutCallback string
	// FlushCaches has inventory plugins pass over their caches.
	FlushCaches bool
	// Settings may be nil for the defaults. What the fields above say beats them.
	Settings *config.Settings

	Keyring *vault.Keyring
	Secrets *mask.Set
	Sink    event.Sink
	// Ask may be nil when nobody is there to answer.
	Ask engine.Ask
	// AskLogin puts the questions of ssh. It is nil when there is no terminal.
	AskLogin transport.Ask

	// What follows is set where the project's directory and environment are not the operator's own.

	// KeepFiles returns once the files that the run has written in its project will outlast it.
	KeepFiles func() error
	// KeepPassword and CallerEnvironment are as in [lookups.Registry].
	KeepPassword      lookups.KeepPassword
	CallerEnvironment *lookups.CallerEnvironment
	// Store is as in [lookups.Registry].
	Store *secretstore.Store
	// RunScript is as in [inventory.Loader].
	RunScript func(command string, run func() ([]byte, error)) ([]byte, error)
}

// Session is a project that is ready to be compiled and run. Close it.
type Session struct {
	Compiler *playbook.Compiler
	Plugins  *pluginhost.Host
	// Inventory is empty until LoadInventory is called.
	Inventory *inventory.Inventory

	request     Request
	pool        *transport.Pool
	bridge      *bridge.Bridge
	inventories *bridge.Inventories
	callbacks   *bridge.Callbacks
	lookups     *lookups.Registry
	emitting    sync.Mutex
	warnedWeak  bool
}

// Open reads the extra variables, and starts nothing.
func Open(linked Linked, request Request) (*Session, error) {
	if request.Keyring == nil {
		request.Keyring = &vault.Keyring{}
	}
	if request.Settings == nil {
		request.Settings = config.Defaults()
	}
	if request.Forks < 1 {
		request.Forks = DefaultForks
	}
	limits := transport.LimitsFor(request.Forks)
	request.Forks = limits.Forks
	s := &Session{request: request}
	s.pool = transport.NewPool(transport.Config{
		Secrets:     request.Secrets,
		Executors:   &transport.Executors{Self: linked.Self},
		Ask:         request.AskLogin,
		MostStreams: limits.Streams,
	})
	var dirs []string
	for _, path := range append(slices.Clone(request.Playbooks), "./-") {
		if dir, err := filepath.Abs(filepath.Dir(path)); err == nil && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	s.Plugins = pluginhost.New(pluginhost.Config{
		Self: linked.Self, Bundled: linked.Bundled, Projects: dirs, Secrets: request.Secrets,
		Log: func(plugin, line string) { s.Say(event.Detail, "%s: %s", plugin, line) },
		Started: func(plugin string, restart bool) {
			if restart {
				s.Emit(event.PluginRestart{Name: request.Secrets.Name(plugin)})
			}
		},
	})
	files := project.New(request.Keyring, request.Secrets)
	files.Public = request.Settings.PublicVariables
	request.registerLogins()
	files.FindVaults(request.vaultPlaces())
	s.lookups = &lookups.Registry{
		Files:        files,
		Secrets:      request.Secrets,
		Plugin:       s.Plugins.Lookup,
		Warn:         s.warn,
		Setting:      request.Settings.Lookup,
		Origin:       request.Settings.Origin,
		Environment:  request.Environment,
		Caller:       request.CallerEnvironment,
		KeepPassword: request.KeepPassword,
		Store:        request.Store,
	}
	env := jinja.NewEnv()
	files.Managed = request.Settings.Managed
	files.UniqueKeys = request.Settings.DuplicateKeys == "error"
	env.Extend(extensions{s.Plugins, request.Settings.VaultSalt})
	s.Compiler = &playbook.Compiler{
		Files:       files,
		Catalog:     catalog.New(linked.Modules, actions.All(), s.Plugins),
		Env:         env,
		Secrets:     request.Secrets,
		Host:        s.lookups.At,
		HasLookup:   s.lookups.Has,
		LookupNames: lookups.Names,
		Rule:        request.Rule,
		Tags:        request.Tags,
		RolesPath:   request.RolesPath,
		Behaviour:   request.Settings.Behaviour,
	}
	for _, dir := range dirs {
		s.Compiler.CollectionsPath = append(s.Compiler.CollectionsPath, filepath.Join(dir, "collections"))
	}
	s.Compiler.CollectionsPath = append(s.Compiler.CollectionsPath, request.CollectionsPath...)
	s.openBridge()

	var err error
	s.Compiler.Extra, err = request.extraVars(files)
	if err == nil {
		s.Inventory, err = s.readInventory(context.Background(), nil)
		s.lookups.Inventory = s.Inventory
	}
	return s, err
}

// Close ends the session's plugins and connections.
func (s *Session) Close() {
	var closing sync.WaitGroup
	closing.Go(func() {
		s.FinishCallbacks()
		s.Plugins.Close()
		s.bridge.Close()
	})
	s.pool.Close()
	closing.Wait()
}

// Emit passes on the events of the engine and of the other parts, one at a time.
func (s *Session) Emit(e event.Event) {
	s.emitting.Lock()
	defer s.emitting.Unlock()
	if _, ends := e.(event.Recap); ends {
		s.warnOfWeakPasswords()
	}
	s.request.Sink.Emit(e)
	if s.callbacks != nil {
		s.callbacks.Emit(e)
	}
}

// Say emits a message.
func (s *Session) Say(level event.Level, format string, args ...any) {
	s.Emit(event.Message{Level: level, Text: s.request.Secrets.Textf(format, args...)})
}

func (s *Session) warn(message string) { s.Say(event.Warning, "%s", message) }

func (s *Session) readInventory(ctx context.Context, sources []string) (*inventory.Inventory, error) {
	files := s.Compiler.Files
	compile := func(text string, pos source.Pos) inventory.Expression {
		expression := jinja.NewExpr(text, pos)
		host := s.lookups.At(project.SearchPath{filepath.Dir(pos.File.Path)})
		return func(variables *value.Map) (value.Value, error) {
			scope := &vars.Scope{Layers: []vars.Layer{variables}}
			return (&jinja.Context{
				Ctx: ctx, Env: s.Compiler.Env, Scope: scope, Host: host, Secrets: s.request.Secrets,
			}).Eval(
				expression)
		}
	}
	settings := s.request.Settings
	s.inventories = &bridge.Inventories{
		Bridge: s.bridge, Ctx: ctx, Extra: s.Compiler.Extra, Sources: sources, Record: s.request.RunScript,
	}
	s.inventories.Fresh.Store(s.request.FlushCaches)
	return inventory.Loader{
		Plugins:     s.inventories,
		LocalPython: bridge.Python(),
		Decoder:     files.Decoder(),
		ReadVars:    files.Vars,
		ReadFile:    files.Source,
		Compile:     compile,
		Warn:        s.warn,
		Extra:       s.Compiler.Extra,
		Rule:        s.request.Rule,
		SafeGroupNames: settings.GroupNames == "always" ||
			settings.GroupNames == "silently",
		Mismatch:         settings.PatternMismatch,
		NoEmptyDirectory: settings.NoEmptyInventory,
		IgnoredEndings:   settings.IgnoredExtensions,
		IgnoredPatterns:  settings.IgnoredPatterns,
		RunScript:        s.request.RunScript,
		Precedence:       settings.Precedence,
		UseExtraVars:     settings.InventoryUsesExtraVars,
	}.Load(ctx, sources)
}

// LoadInventory reads the inventory afresh, and applies the limit to it.
func (s *Session) LoadInventory(ctx context.Context) error {
	loaded, err := s.readInventory(ctx, s.request.Inventories)
	if err == nil && s.request.MoreHosts != nil {
		err = s.request.MoreHosts(loaded, s.warn)
	}
	if err != nil {
		return err
	}
	s.Inventory = loaded
	s.lookups.Inventory = loaded
	if s.request.LimitPattern == "" {
		return nil
	}
	var terms []string
	for term := range strings.SplitSeq(s.request.LimitPattern, ",") {
		if path, isFile := strings.CutPrefix(strings.TrimSpace(term), "@"); isFile {
			file, err := s.Compiler.Files.Source(path)
			if err != nil {
				return fmt.Errorf("--limit: %w", err)
			}
			term = strings.Join(strings.Fields(file.Text), ",")
		}
		terms = append(terms, term)
	}
	pattern := strings.Join(terms, ",")
	selected, err := loaded.Hosts(pattern)
	if err != nil {
		return fmt.Errorf("--limit: %w", err)
	}
	if len(selected) == 0 || strings.Trim(pattern, ", ") == "" {
		return fmt.Errorf("--limit %s leaves no host of the inventory to run on", s.request.LimitPattern)
	}
	s.request.Limit = pattern
	return nil
}

// Settings returns those of ansible.cfg and the environment.
func (s *Session) Settings() *config.Settings { return s.request.Settings }

// StartLocalExecutorEarly has the local executor start while the playbooks compile, if the first host is local.
func (s *Session) StartLocalExecutorEarly(ctx context.Context) {
	connection := value.Value(value.Text(s.request.Login.Kind))
	all, _ := s.Inventory.Groups().Get("all")
	if names, _ := all.(value.List); len(names) > 0 {
		first, _ := s.Inventory.Host(value.String(names[0]))
		if own, ok := first.Var("ansible_connection"); ok {
			connection = own
		}
	}
	dir, err := filepath.Abs(filepath.Dir(s.request.Playbooks[0]))
	if err == nil && value.String(connection) == string(transport.Local) {
		s.pool.StartLocalEarly(ctx, dir)
	}
}

// Compile compiles the request's playbooks.
func (s *Session) Compile() (*playbook.Plan, error) {
	plan, err := s.Compiler.Compile(s.request.Playbooks)
	return plan, cmp.Or(err, s.bridge.CheckPlugins())
}

// Engine returns an engine for one run. Callers may adjust it first.
func (s *Session) Engine() engine.Engine {
	options := s.request.Options
	options.Magic = s.magicVariables()
	compiler := s.Compiler
	return engine.Engine{
		Options: options, Behaviour: compiler.Behaviour, Rule: compiler.Rule, Extra: compiler.Extra,
		Jinja: compiler.Env, Secrets: s.request.Secrets, Inventory: s.Inventory,
		Project: sessionProject{session: s, compiler: compiler, files: compiler.Files},
		Nodes:   calls.Direct{Streams: s.Streams()},
		Clients: s.pool,
		Sink:    s, Ask: s.request.Ask,
	}
}

// Streams reaches the nodes that the session logs in to itself.
func (s *Session) Streams() calls.Streams { return poolStreams{s.pool} }

func (s *Session) magicVariables() *value.Map {
	version := fmt.Sprintf("%d.%d.%d", release.AnsibleMajor, release.AnsibleMinor, release.AnsibleRevision)
	runTags := s.request.Tags.Only
	if runTags == nil {
		runTags = []string{"all"}
	}
	sources := slices.Clone(s.request.Inventories)
	for i, path := range sources {
		if _, err := os.Stat(path); err == nil {
			sources[i], _ = filepath.Abs(path)
		}
	}
	magic := value.NewMap(8).
		Set("ansible_version", value.NewMap(5).Set("string", value.Text(version)).Set("full", value.Text(version)).
			Set("major", value.Int(release.AnsibleMajor)).
			Set("minor", value.Int(release.AnsibleMinor)).Set("revision", value.Int(release.AnsibleRevision))).
		Set("muster_version", value.Text(release.Version)).
		Set("ansible_run_tags", value.Texts(runTags)).Set("ansible_skip_tags", value.Texts(s.request.Tags.Skip)).
		Set("ansible_inventory_sources", value.Texts(sources)).Set("ansible_config_file", value.Null{})
	if file := s.request.Settings.File; file != "" {
		magic.Set("ansible_config_file", value.Text(file))
	}
	// Without one, the name alone makes for the clearest error.
	magic.Set("ansible_playbook_python", value.Text(cmp.Or(bridge.Python(), "python3")))
	if s.request.LimitPattern != "" {
		magic.Set("ansible_limit", value.Text(s.request.LimitPattern))
	}
	return magic
}
