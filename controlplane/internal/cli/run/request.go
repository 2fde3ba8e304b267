package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/mask"
)

func firstList(lists ...[]string) []string {
	for _, list := range lists {
		if len(list) > 0 {
			return list
		}
	}
	return nil
}

// newRequest lays the flags over the settings, and reads the secrets that they name.
func newRequest(
	ctx context.Context, app *command.App, f *ProjectFlags, settings *config.Settings, playbooks []string,
) (runner.Request, error) {
	if settings.Unsupported != nil {
		return runner.Request{}, BadInput(settings.Unsupported)
	}
	request := runner.Request{
		Playbooks:    playbooks,
		Inventories:  firstList(f.inventories, settings.Inventory),
		ExtraVars:    f.ExtraVars,
		LimitPattern: f.Limit,
		Tags: playbook.TagFilter{
			Only: trimmed(firstList(f.tags, settings.Tags)),
			Skip: trimmed(firstList(f.skipTags, settings.SkipTags)),
		},
		Rule:            settings.HashBehaviour == "merge",
		RolesPath:       settings.RolesPath,
		CollectionsPath: settings.CollectionsPath,
		Settings:        settings,
		Secrets:         app.Secrets,
		Sink:            app.Sink,
		Ask:             app.Ask,
	}
	if command.HasTerminal() {
		request.AskLogin = app.AskAtTerminal
	}
	request.PluginPaths = settings.PluginPaths
	request.PluginPaths.Library = slices.Concat(filepath.SplitList(strings.Join(f.modulePaths, ":")), settings.Library)
	request.Verbosity = max(f.verbosity, settings.Verbosity)
	const systemInventory = "/etc/ansible/hosts"
	if _, err := os.Stat(systemInventory); err == nil && request.Inventories == nil {
		request.Inventories = []string{systemInventory}
	}
	err := app.ReadSecrets(ctx, f.secretsFiles)
	if err == nil {
		request.Keyring, err = app.Keyring(ctx, &f.VaultFlags, settings, false)
	}
	return request, err
}

func trimmed(words []string) []string {
	for i, word := range words {
		words[i] = strings.TrimSpace(word)
	}
	return words
}

// engineOptions lays the flags over the settings, and reads the passwords.
func engineOptions(
	ctx context.Context, app *command.App, f *convergeFlags, settings *config.Settings,
) (o engine.Options, err error) {
	o = f.Options
	o.Forks = cmp.Or(o.Forks, settings.Forks)
	o.Gathering = engine.Gathering(settings.Gathering)
	o.Diff = o.Diff || settings.Diff
	o.ForceHandlers = o.ForceHandlers || settings.ForceHandlers
	o.Login = transport.Login{
		Kind:             transport.Kind(cmp.Or(f.connection, settings.Connection)),
		User:             cmp.Or(o.Login.User, settings.User),
		Port:             settings.Port,
		KeyFile:          cmp.Or(o.Login.KeyFile, settings.KeyFile),
		Program:          settings.SSHProgram,
		Arguments:        settings.SSHArgs,
		CommonArguments:  cmp.Or(o.Login.CommonArguments, settings.CommonArgs),
		ExtraArguments:   cmp.Or(o.Login.ExtraArguments, settings.ExtraArgs),
		SkipHostKeyCheck: !settings.HostKeyChecking,
		ConnectTimeout:   time.Duration(cmp.Or(f.timeout, settings.Timeout)) * time.Second,
	}
	o.Become = task.Become{
		Enabled: o.Become.Enabled || settings.Become,
		User:    cmp.Or(o.Become.User, settings.BecomeUser),
		Method:  cmp.Or(o.Become.Method, settings.BecomeMethod),
	}
	if o.Forks < 0 {
		return o, command.Exit(command.ExitUsage, fmt.Errorf("--forks must be at least 1, not %d", o.Forks))
	}
	o.Login.Password, err = readPassword(ctx, app, cmp.Or(f.passwordFile, settings.LoginPasswordFile),
		f.askPass || settings.AskPass, "SSH password: ")
	if err == nil {
		o.Become.Password, err = readPassword(ctx, app, cmp.Or(f.becomePasswordFile, settings.BecomePasswordFile),
			f.askBecomePass || settings.AskBecomePass, "BECOME password: ")
		o.Become.Password = cmp.Or(o.Become.Password, settings.BecomePassword, o.Login.Password)
		app.Secrets.Add(settings.BecomePassword)
	}
	return o, err
}

func readPassword(
	ctx context.Context, app *command.App, file string, ask bool, question string,
) (password string, err error) {
	switch {
	case file == "-":
		password, err = command.ReadLine(app.Stdin)
	case file != "":
		// As with a vault's, the file may be a script that prints it.
		var identity vault.Identity
		identity, err = vault.ReadIdentity(ctx, "@"+file, nil)
		password = string(identity.Password)
		if vault.IsEncrypted(identity.Password) {
			return "", errors.New(file + " is a vault; name a file that holds the password in the clear")
		}
	case ask:
		password, err = app.AskPassword(ctx, question)
	}
	app.Secrets.Add(password)
	return password, err
}

// RequestForServer reads the flags as `run` does, for a run that a server is to make. The request has secrets of its
// own, since the API token is among the app's, and the project must not be given it.
func (f *Flags) RequestForServer(ctx context.Context, app *command.App, playbooks []string) (runner.Request, error) {
	settings, err := config.Load()
	if err != nil {
		return runner.Request{}, err
	}
	apart := *app
	apart.Secrets = mask.NewSet()
	request, err := newRequest(ctx, &apart, &f.project, settings, playbooks)
	if err != nil {
		return runner.Request{}, err
	}
	// Without an inventory it goes to the enrolled nodes, not to those of /etc/ansible/hosts.
	request.Inventories = firstList(f.project.inventories, settings.Inventory)
	request.Options, err = engineOptions(ctx, &apart, &f.Converge, settings)
	request.StdoutCallback = os.Getenv("ANSIBLE_STDOUT_CALLBACK")
	request.Verbosity = f.project.verbosity // It is one of the options, so it is set after them.
	return request, err
}
