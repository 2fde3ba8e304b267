package worker

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/engine/lookups"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/placement"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// EnrolledSource is the inventory source that stands for the enrolled nodes.
const EnrolledSource = "enrolled"

// Options describes a run for the server. Place gives each file's path in the snapshot.
func Options(r runner.Request, place func(path string) string) *apiv1.RunOptions {
	placed := func(paths []string) (all []string) {
		for _, path := range paths {
			all = append(all, place(path))
		}
		return all
	}
	o := &apiv1.RunOptions{
		Playbooks:       placed(r.Playbooks),
		Inventories:     r.Inventories,
		ExtraVars:       r.ExtraVars,
		Limit:           r.LimitPattern,
		Tags:            r.Tags.Only,
		SkipTags:        r.Tags.Skip,
		RolesPath:       placed(r.RolesPath),
		CollectionsPath: placed(r.CollectionsPath),
		MergeHashes:     bool(r.Rule),
		Check:           r.Check,
		WhyRun:          r.WhyRun,
		Diff:            r.Diff,
		Verbosity:       uint32(r.Verbosity),
		Forks:           uint32(r.Forks),
		StartAtTask:     r.StartAtTask,
		ForceHandlers:   r.ForceHandlers,
		Gathering:       string(r.Gathering),
		Stream:          r.Stream,
		StrictSecrets:   r.StrictSecrets,
		ObserveAhead:    string(r.Observing),
		Login: &apiv1.LoginOptions{
			Connection:       string(r.Login.Kind),
			User:             r.Login.User,
			Port:             r.Login.Port,
			Password:         []byte(r.Login.Password),
			Program:          r.Login.Program,
			Arguments:        r.Login.Arguments,
			CommonArguments:  r.Login.CommonArguments,
			ExtraArguments:   r.Login.ExtraArguments,
			SkipHostKeyCheck: r.Login.SkipHostKeyCheck,
			ConnectTimeout:   durationpb.New(r.Login.ConnectTimeout),
		},
		Bridge: &apiv1.BridgeOptions{
			Library:          placed(r.PluginPaths.Library),
			ModuleUtils:      placed(r.PluginPaths.ModuleUtils),
			FilterPlugins:    placed(r.PluginPaths.FilterPlugins),
			TestPlugins:      placed(r.PluginPaths.TestPlugins),
			ActionPlugins:    placed(r.PluginPaths.ActionPlugins),
			LookupPlugins:    placed(r.PluginPaths.LookupPlugins),
			CallbackPlugins:  placed(r.PluginPaths.CallbackPlugins),
			VarsPlugins:      placed(r.PluginPaths.VarsPlugins),
			InventoryPlugins: placed(r.PluginPaths.InventoryPlugins),
			CachePlugins:     placed(r.PluginPaths.CachePlugins),
			StdoutCallback:   r.StdoutCallback,
		},
		Become: &apiv1.BecomeOptions{
			Enabled:  r.Become.Enabled,
			Method:   r.Become.Method,
			User:     r.Become.User,
			Password: []byte(r.Become.Password),
		},
	}
	if r.Settings != nil {
		o.Settings = r.Settings.Carried
	}
	for _, identity := range r.Keyring.Identities {
		o.VaultPasswords = append(o.VaultPasswords,
			&apiv1.VaultPassword{Label: identity.Label, Password: identity.Password})
	}
	for _, secret := range r.Secrets.Since(0) {
		o.Secrets = append(o.Secrets, []byte(secret))
	}
	return o
}

// request is the inverse of [Options], and registers the secrets among them.
func (w *worker) request() runner.Request {
	o := w.assignment.GetOptions()
	login := o.GetLogin()
	become := o.GetBecome()
	w.history = newHistory(w.server, w.secrets, o)
	r := runner.Request{
		Options: engine.Options{
			Options: taskOptions(o), Forks: int(o.GetForks()), StartAtTask: o.GetStartAtTask(),
			ForceHandlers: o.GetForceHandlers(), Gathering: engine.Gathering(o.GetGathering()),
		},
		Playbooks:         o.GetPlaybooks(),
		ExtraVars:         o.GetExtraVars(),
		LimitPattern:      o.GetLimit(),
		Tags:              playbook.TagFilter{Only: o.GetTags(), Skip: o.GetSkipTags()},
		Rule:              vars.Rule(o.GetMergeHashes()),
		RolesPath:         o.GetRolesPath(),
		CollectionsPath:   o.GetCollectionsPath(),
		PluginPaths:       pluginPaths(o.GetBridge()),
		StdoutCallback:    stdoutCallback(o),
		Keyring:           &vault.Keyring{},
		Secrets:           w.secrets,
		Sink:              w.history,
		KeepFiles:         w.files.keep,
		KeepPassword:      w.files.keepPassword,
		CallerEnvironment: callerEnvironment(o),
		RunScript:         w.journal.runScript,
	}
	policy := w.assignment.GetPolicy()
	r.Timeout = policy.GetTaskTimeout().AsDuration()
	r.Labels = placement.Of(policy).Labels()
	if w.rollsBack() {
		// Tags and a task to start at were chosen for the other playbooks.
		r.Playbooks = []string{policy.GetRollbackPlaybook()}
		r.Tags = playbook.TagFilter{}
		r.StartAtTask = ""
	}
	r.Inventories = slices.DeleteFunc(slices.Clone(o.GetInventories()),
		func(name string) bool { return name == EnrolledSource })
	if len(r.Inventories) == 0 || len(r.Inventories) < len(o.GetInventories()) {
		r.MoreHosts = func(into *inventory.Inventory, warn func(string)) error {
			return w.fleet.addNodes(into, w.assignment.GetNodes(), warn)
		}
	}
	for _, password := range o.GetVaultPasswords() {
		r.Keyring.Identities = append(r.Keyring.Identities,
			vault.Identity{Label: password.GetLabel(), Password: password.GetPassword()})
		w.secrets.Add(string(password.GetPassword()))
	}
	for _, secret := range append(o.GetSecrets(), login.GetPassword(), become.GetPassword()) {
		w.secrets.Add(string(secret))
	}
	return r
}

func (w *worker) rollsBack() bool { return w.assignment.GetJob() == workerv1.Job_JOB_ROLLBACK }

func taskOptions(o *apiv1.RunOptions) task.Options {
	login := o.GetLogin()
	become := o.GetBecome()
	return task.Options{
		Check:         o.GetCheck(),
		WhyRun:        o.GetWhyRun(),
		Diff:          o.GetDiff(),
		Verbosity:     int(o.GetVerbosity()),
		Stream:        o.GetStream(),
		StrictSecrets: o.GetStrictSecrets(),
		Observing:     task.Observing(o.GetObserveAhead()),
		Login: transport.Login{
			Kind:             transport.Kind(login.GetConnection()),
			User:             login.GetUser(),
			Port:             login.GetPort(),
			KeyFile:          login.GetKeyFile(),
			Password:         string(login.GetPassword()),
			Program:          login.GetProgram(),
			Arguments:        login.GetArguments(),
			CommonArguments:  login.GetCommonArguments(),
			ExtraArguments:   login.GetExtraArguments(),
			SkipHostKeyCheck: login.GetSkipHostKeyCheck(),
			ConnectTimeout:   login.GetConnectTimeout().AsDuration(),
		},
		Become: task.Become{
			Enabled:  become.GetEnabled(),
			Method:   become.GetMethod(),
			User:     become.GetUser(),
			Password: string(become.GetPassword()),
		},
	}
}

func callerEnvironment(o *apiv1.RunOptions) *lookups.CallerEnvironment {
	caller := &lookups.CallerEnvironment{Passed: map[string]string{}, Withheld: o.GetWithheldEnvironment()}
	for _, pair := range o.GetEnvironment() {
		name, text, _ := strings.Cut(string(pair), "=")
		caller.Passed[name] = text
	}
	return caller
}

func pluginPaths(o *apiv1.BridgeOptions) config.PluginPaths {
	return config.PluginPaths{
		Library:          o.GetLibrary(),
		ModuleUtils:      o.GetModuleUtils(),
		FilterPlugins:    o.GetFilterPlugins(),
		TestPlugins:      o.GetTestPlugins(),
		ActionPlugins:    o.GetActionPlugins(),
		LookupPlugins:    o.GetLookupPlugins(),
		CallbackPlugins:  o.GetCallbackPlugins(),
		VarsPlugins:      o.GetVarsPlugins(),
		InventoryPlugins: o.GetInventoryPlugins(),
		CachePlugins:     o.GetCachePlugins(),
	}
}

// stdoutCallback is only ever the caller's. That of ansible.cfg would take from the log the hosts and tasks of its lines.
func stdoutCallback(o *apiv1.RunOptions) string {
	choices := config.PluginChoices{Stdout: o.GetBridge().GetStdoutCallback()}
	return choices.PythonStdout()
}
