package runner

import (
	"context"
	"path/filepath"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bridge"
	"github.com/musterfleet/muster/proto/value"
)

// openBridge wires in what was written for Ansible.
func (s *Session) openBridge() {
	r, compiler := &s.request, s.Compiler
	var dirs []string
	for _, path := range r.Playbooks {
		if dir, err := filepath.Abs(filepath.Dir(path)); err == nil {
			dirs = append(dirs, dir)
		}
	}
	if r.Settings.PlaybookDir != "" && dirs == nil {
		dirs = append(dirs, r.Settings.PlaybookDir)
	}
	options := bridge.Options{
		Paths: r.PluginPaths, Settings: r.Settings,
		Environment: r.pluginEnvironment(), CommandLine: r.commandLine(),
		Plugins: s.Plugins, Files: compiler.Files, Env: compiler.Env, Lookups: s.lookups.At,
		Secrets: r.Secrets, Emit: s.Emit,
	}
	if dirs != nil {
		options.PlaybookDir = dirs[0]
	}
	s.bridge = bridge.New(options, compiler.CollectionsPath, compiler.Catalog)
	// The inventory is read before the playbooks, and may need their plugins.
	for _, dir := range dirs {
		s.bridge.Add(dir)
	}
	compiler.Bridge = s.bridge
	compiler.LookupInPython = s.lookups.InPython
	compiler.Env.UseBridge(s.bridge)
	s.lookups.Python = s.bridge
}

// pluginEnvironment is what the lookup env would find beyond the variables of this process.
func (r *Request) pluginEnvironment() (environ []string) {
	if r.CallerEnvironment != nil {
		for name, text := range r.CallerEnvironment.Passed {
			environ = append(environ, name+"="+text)
		}
	}
	for name, v := range r.Environment.All() {
		environ = append(environ, name+"="+value.String(v))
	}
	return environ
}

// commandLine uses the names of ansible-playbook's options. It leaves out the extra variables, which are not masked.
func (r *Request) commandLine() *value.Map {
	tags := r.Tags.Only
	if tags == nil {
		tags = []string{"all"}
	}
	var subset value.Value = value.Null{}
	if r.LimitPattern != "" {
		subset = value.Text(r.LimitPattern)
	}
	return value.NewMap(12).
		Set("args", value.Texts(r.Playbooks)).
		Set("inventory", value.Texts(r.Inventories)).
		Set("subset", subset).
		Set("tags", value.Texts(tags)).
		Set("skip_tags", value.Texts(r.Tags.Skip)).
		Set("extra_vars", value.List{}).
		Set("check", value.Bool(r.Check || r.WhyRun)).
		Set("diff", value.Bool(r.Diff)).
		Set("forks", value.Int(r.Forks)).
		Set("verbosity", value.Int(r.Verbosity)).
		Set("flush_cache", value.Bool(r.FlushCaches))
}

// CheckChosenPlugins refuses the settings that name a plugin which a run would miss. It starts no Python.
func (s *Session) CheckChosenPlugins() error { return s.bridge.CheckChosen() }

// StartCallbacks has the callback plugins hear all events from now on. It must precede [Session.Engine].
func (s *Session) StartCallbacks(ctx context.Context) error {
	callbacks, err := s.bridge.StartCallbacks(ctx, s.request.StdoutCallback, s.request.Playbooks)
	s.emitting.Lock()
	defer s.emitting.Unlock()
	s.callbacks = callbacks
	s.request.WantValues = s.request.WantValues || callbacks != nil
	return err
}

// FinishCallbacks lets them catch up and end, and reports whether there were any.
func (s *Session) FinishCallbacks() bool {
	s.emitting.Lock()
	callbacks := s.callbacks
	s.callbacks = nil
	s.emitting.Unlock()
	if callbacks != nil {
		callbacks.Close()
	}
	return callbacks != nil
}
