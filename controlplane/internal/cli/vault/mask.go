package vault

import (
	"errors"
	"io"
	"os/signal"
	"slices"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/lang/secretsfile"
)

// MaskCommand returns `muster mask`.
func MaskCommand(app *command.App) *cobra.Command {
	var files []string
	cmd := &cobra.Command{
		Use:     "mask --secrets-file FILE",
		Short:   "Copy standard input to standard output, with secrets masked",
		Example: "muster mask --secrets-file secrets.yml < build.log",
		Args:    command.Args(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch named := secretsfile.Named(files); {
			case named == nil:
				return command.UsageError(cmd,
					errors.New("there is nothing to mask without --secrets-file or MUSTER_SECRETS_FILES"))
			case slices.Contains(named, "-"):
				return command.UsageError(cmd,
					errors.New("standard input holds the text, so it cannot hold the secrets too; use /dev/fd/N"))
			}
			if err := app.ReadSecrets(cmd.Context(), files); err != nil {
				return err
			}
			signal.Reset() // A filter has nothing to finish.
			masked := app.Secrets.NewWriter(app.Stdout)
			const chunkSize = 256 << 10
			_, err := io.CopyBuffer(masked, struct{ io.Reader }{app.Stdin}, make([]byte, chunkSize))
			return errors.Join(err, masked.Close())
		},
	}
	cmd.Flags().StringArrayVar(&files, "secrets-file", nil, "a `FILE` of values to mask")
	return cmd
}
