package vault

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
)

// A password that is about to encrypt something for the first time is asked for twice.
const (
	newPassword   = true
	knownPassword = false
)

// Command returns `muster vault`.
func Command(app *command.App) *cobra.Command {
	t := &vaultTool{App: app}
	parent := command.Parent("vault", "Encrypt and decrypt files and values, as ansible-vault does")
	parent.SetGlobalNormalizationFunc(command.OtherSpellings)
	t.flags.Bind(parent.PersistentFlags())
	parent.PersistentFlags().CountP("verbose", "v", "has no effect; scripts written for ansible-vault pass it")
	parent.AddCommand(t.createCommand(), t.editCommand(), t.viewCommand(), t.encryptCommand(), t.decryptCommand(),
		t.encryptStringCommand(), t.rekeyCommand())
	return parent
}

// unlocked makes a RunE that reads the passwords before it does its work.
func (t *vaultTool) unlocked(
	fresh bool, work func(context.Context, []string) error,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := t.unlock(cmd.Context(), fresh); err != nil {
			return err
		}
		return work(cmd.Context(), args)
	}
}

func (t *vaultTool) bindLabel(cmd *cobra.Command) {
	cmd.Flags().StringVar(&t.encryptID, "encrypt-vault-id", "", "the `LABEL` to encrypt with, when there are several")
}

func (t *vaultTool) bindOutput(cmd *cobra.Command) {
	cmd.Flags().StringVar(&t.output, "output", "", "write to this `FILE`, or - for standard output")
}

func (t *vaultTool) createCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create FILE",
		Short:   "Write a new vault in $EDITOR",
		Example: "muster vault create group_vars/all/vault.yml",
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE:    t.unlocked(newPassword, t.create),
	}
	t.bindLabel(cmd)
	cmd.Flags().Bool("skip-tty-check", false, "has no effect: muster needs no terminal for this")
	return cmd
}

func (t *vaultTool) editCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "edit FILE...",
		Short:   "Change a vault in $EDITOR",
		Example: "muster vault edit group_vars/all/vault.yml",
		Args:    command.Args(cobra.MinimumNArgs(1)),
		RunE:    t.unlocked(knownPassword, t.edit),
	}
	t.bindLabel(cmd)
	return cmd
}

func (t *vaultTool) viewCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "view FILE...",
		Short:   "Print vaults",
		Example: "muster vault view group_vars/all/vault.yml --vault-password-file password.txt",
		Args:    command.Args(cobra.MinimumNArgs(1)),
		RunE:    t.unlocked(knownPassword, t.view),
	}
}

func (t *vaultTool) encryptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "encrypt [FILE...]",
		Short:   "Encrypt files in place, or standard input",
		Example: "muster vault encrypt secrets.yml --vault-id production@prompt",
		RunE:    t.unlocked(newPassword, t.encrypt),
	}
	t.bindLabel(cmd)
	t.bindOutput(cmd)
	return cmd
}

func (t *vaultTool) decryptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "decrypt [FILE...]",
		Short:   "Decrypt files in place, or standard input",
		Example: "muster vault decrypt secrets.yml --output -",
		RunE:    t.unlocked(knownPassword, t.decrypt),
	}
	t.bindOutput(cmd)
	return cmd
}

func (t *vaultTool) encryptStringCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "encrypt_string [TEXT...]",
		Short:   "Encrypt values for use in YAML",
		Example: "muster vault encrypt_string --prompt --name db_password",
		RunE:    t.unlocked(newPassword, t.encryptStrings),
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&t.names, "name", "n", nil, "the variable's `NAME`")
	flags.StringVar(&t.stdinName, "stdin-name", "", "the `NAME` for the value on standard input")
	flags.BoolVarP(&t.prompt, "prompt", "p", false, "ask for the value")
	t.bindLabel(cmd)
	t.bindOutput(cmd)
	return cmd
}

func (t *vaultTool) rekeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rekey FILE...",
		Short:   "Encrypt vaults under a new password",
		Example: "muster vault rekey secrets.yml --vault-password-file old.txt --new-vault-password-file new.txt",
		Args:    command.Args(cobra.MinimumNArgs(1)),
		RunE:    t.unlocked(knownPassword, t.rekey),
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&t.newFlags.IDs, "new-vault-id", nil, "the new password, as `LABEL@SOURCE`")
	flags.StringArrayVar(&t.newFlags.Files, "new-vault-password-file", nil,
		"a `FILE` or script that gives the new password")
	t.bindLabel(cmd)
	return cmd
}
