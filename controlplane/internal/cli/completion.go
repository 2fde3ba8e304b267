package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/value"
)

// offerCompletions teaches the shell the values of the flags and arguments that commands share.
func offerCompletions(app *command.App, cmd *cobra.Command) {
	fixed := func(words ...string) cobra.CompletionFunc {
		return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
	}
	for name, complete := range map[string]cobra.CompletionFunc{
		"limit":         completing(app, hostNames),
		"host":          completing(app, hostNames),
		"module-name":   completing(app, moduleNames),
		"tags":          completing(app, tagNames),
		"skip-tags":     completing(app, tagNames),
		"start-at-task": completing(app, taskNames),
		"connection":    fixed(transport.Names()...),
		"become-method": fixed("sudo", "su", "doas"),
	} {
		if flag := cmd.Flags().Lookup(name); flag != nil && strings.HasPrefix(flag.Value.Type(), "string") {
			_ = cmd.RegisterFlagCompletionFunc(name, complete) // The flag exists, and this is its only function.
		}
	}
	switch {
	case strings.Contains(cmd.Use, "PLAYBOOK"):
		cmd.ValidArgsFunction = cobra.FixedCompletions([]string{"yml", "yaml"}, cobra.ShellCompDirectiveFilterFileExt)
	case cmd.Name() == "exec":
		cmd.ValidArgsFunction = completing(app, hostNames)
	case cmd.Name() == "doc":
		cmd.ValidArgsFunction = completing(app, moduleNames)
	}
	for _, child := range cmd.Commands() {
		offerCompletions(app, child)
	}
}

// completing asks for no password and shows no error: a project that cannot be read has nothing to offer.
func completing(app *command.App, list func(*cobra.Command, *runner.Session) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (words []string, _ cobra.ShellCompDirective) {
		settings, err := config.Load()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		inventories, _ := cmd.Flags().GetStringArray("inventory")
		if len(inventories) == 0 {
			inventories = settings.Inventory
		}
		session, err := runner.Open(app.Linked, runner.Request{
			Playbooks:       args,
			Inventories:     inventories,
			Settings:        settings,
			RolesPath:       settings.RolesPath,
			CollectionsPath: settings.CollectionsPath,
			Secrets:         app.Secrets,
			Sink:            report.Fanout{},
		})
		defer session.Close() //nolint:staticcheck // A session that failed to open has things to close too.
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		before := typed[:strings.LastIndexByte(typed, ',')+1]
		for _, word := range slices.Compact(slices.Sorted(slices.Values(list(cmd, session)))) {
			word = before + report.Neutralise(app.Secrets.Hide(word))
			if strings.HasPrefix(word, typed) {
				words = append(words, word)
			}
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}

func hostNames(cmd *cobra.Command, session *runner.Session) (names []string) {
	if session.LoadInventory(cmd.Context()) != nil {
		return nil
	}
	groups := session.Inventory.Groups()
	all, _ := groups.Get("all")
	value.EachScalar(all, func(name string) { names = append(names, name) })
	return append(names, groups.Names()...)
}

func moduleNames(_ *cobra.Command, session *runner.Session) []string {
	return session.Compiler.Catalog.Names()
}

func ofTasks(session *runner.Session, words func(*playbook.Task) []string) (all []string) {
	plan, _ := session.Compile() // What could be understood is enough.
	for _, play := range plan.Plays {
		play.Walk(func(t *playbook.Task) { all = append(all, words(t)...) })
	}
	return all
}

func tagNames(_ *cobra.Command, session *runner.Session) []string {
	return ofTasks(session, func(t *playbook.Task) []string { return t.Tags })
}

func taskNames(_ *cobra.Command, session *runner.Session) []string {
	return ofTasks(session, func(t *playbook.Task) []string { return []string{t.Title()} })
}
