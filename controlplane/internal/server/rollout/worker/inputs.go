package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport/sshagent"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

// collectInputs adds to a request what its template brings, and registers the secrets among that.
// Nothing is to be undone: the worker's process and directory end with the run.
func (w *worker) collectInputs(r *runner.Request) error {
	inputs := w.assignment.GetInputs()
	if inputs == nil {
		return nil
	}
	for _, secret := range templateinput.Secrets(inputs) {
		w.secrets.Add(secret)
	}
	r.Environment = &value.Map{}
	for _, v := range environmentOf(inputs) {
		r.Environment.Set(v.GetName(), value.Text(v.GetValue()))
		if !templateinput.IsSecret(v) {
			if err := os.Setenv(v.GetName(), v.GetValue()); err != nil {
				return err
			}
		}
	}
	r.MoreVars = func(files *project.Files) (*value.Map, error) { return variablesOf(inputs, files) }
	settings, err := config.Load()
	if err != nil {
		return err
	}
	if settings.Unsupported != nil {
		return settings.Unsupported
	}
	w.secrets.Add(settings.BecomePassword)
	if w.rollsBack() { // Tags were chosen for the other playbooks.
		settings.Tags = nil
		settings.SkipTags = nil
	}
	configure(r, settings)
	return useCredentials(r, inputs.GetCredentials())
}

// environmentOf keeps the last value of each name.
func environmentOf(inputs *journalv1.TemplateInputs) (environment []*apiv1.Variable) {
	for _, v := range inputs.GetVariables() {
		if templateinput.IsEnvironment(v) {
			environment = append(
				slices.DeleteFunc(environment,
					func(earlier *apiv1.Variable) bool { return earlier.GetName() == v.GetName() }),
				v,
			)
		}
	}
	return environment
}

// variablesOf trusts only the plain variables, which an admin wrote, to be templates.
func variablesOf(inputs *journalv1.TemplateInputs, files *project.Files) (*value.Map, error) {
	variables := &value.Map{}
	for _, v := range inputs.GetVariables() {
		file := &source.File{Path: "the variable " + v.GetName(), Text: v.GetValue()}
		switch v.GetKind() {
		case templateinput.Secret:
			variables.Set(v.GetName(), value.Text(v.GetValue()))
		case templateinput.Text:
			variables.Set(v.GetName(), jinja.Defer(v.GetValue(), source.Pos{File: file}))
		case templateinput.YAML:
			root, err := yaml.Parse(file)
			if err != nil {
				return nil, err
			}
			variables.Set(v.GetName(), files.Decoder().Value(root))
		}
	}
	return variables.Update(value.MapFromProto(inputs.GetAnswers())), nil
}

// configure applies the project's ansible.cfg, which for other rollouts the client has read.
func configure(r *runner.Request, s *config.Settings) {
	r.RolesPath = s.RolesPath
	r.CollectionsPath = s.CollectionsPath
	r.PluginPaths = s.PluginPaths
	r.Rule = s.HashBehaviour == "merge"
	r.Forks = s.Forks
	r.Gathering = engine.Gathering(s.Gathering)
	r.ForceHandlers = s.ForceHandlers
	r.Diff = r.Diff ||
		s.Diff
	r.Login = transport.Login{
		Kind: transport.Kind(s.Connection), User: s.User, Port: s.Port, KeyFile: s.KeyFile, Program: s.SSHProgram,
		Arguments: s.SSHArgs, CommonArguments: s.CommonArgs, ExtraArguments: s.ExtraArgs,
		SkipHostKeyCheck: !s.HostKeyChecking, ConnectTimeout: time.Duration(s.Timeout) * time.Second,
	}
	r.Become = task.Become{Enabled: r.Become.Enabled || s.Become, User: s.BecomeUser, Method: s.BecomeMethod}
	r.Become.Password = s.BecomePassword
	if len(r.Tags.Only) == 0 {
		r.Tags.Only = s.Tags
	}
	if len(r.Tags.Skip) == 0 {
		r.Tags.Skip = s.SkipTags
	}
}

func useCredentials(r *runner.Request, credentials []*apiv1.Credential) error {
	var keys []string
	var knownHosts string
	for _, c := range credentials {
		switch c.GetKind() {
		case templateinput.SSHKey:
			r.Login.User = cmp.Or(c.GetUser(), r.Login.User)
			keys = append(keys, c.GetSecret())
		case templateinput.SSHPassword:
			r.Login.User = cmp.Or(c.GetUser(), r.Login.User)
			r.Login.Password = c.GetSecret()
		case templateinput.BecomePassword:
			r.Become.User = cmp.Or(c.GetUser(), r.Become.User)
			r.Become.Password = c.GetSecret()
		case templateinput.VaultPassword:
			r.Keyring.Identities = append(r.Keyring.Identities,
				vault.Identity{Label: cmp.Or(c.GetVaultId(), "default"), Password: []byte(c.GetSecret())})
		}
		if c.GetKnownHosts() != "" {
			knownHosts += c.GetKnownHosts() + "\n"
		}
	}
	r.Become.Password = cmp.Or(r.Become.Password, r.Login.Password)
	if knownHosts != "" {
		path := filepath.Join(os.TempDir(), "known_hosts")
		if err := os.WriteFile(path, []byte(knownHosts), 0o600); err != nil {
			return err
		}
		option := shellwords.Quote(fmt.Sprintf("UserKnownHostsFile=%q", path))
		r.Login.Arguments = "-o " + option + " " + r.Login.Arguments
	}
	if len(keys) == 0 {
		return nil
	}
	socket, _, err := sshagent.Serve(keys...)
	return errors.Join(err, os.Setenv("SSH_AUTH_SOCK", socket))
}

// loadInventory lends the secret environment to inventory scripts, and to no other program on this machine.
func (w *worker) loadInventory(ctx context.Context, session *runner.Session) error {
	for _, v := range environmentOf(w.assignment.GetInputs()) {
		if templateinput.IsSecret(v) {
			if err := os.Setenv(v.GetName(), v.GetValue()); err != nil {
				return err
			}
			defer os.Unsetenv(v.GetName())
		}
	}
	return session.LoadInventory(ctx)
}
