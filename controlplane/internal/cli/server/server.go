// Package server has the commands that run a server and look after its data.
package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/cli/template"
	"github.com/musterfleet/muster/controlplane/internal/client"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/timespan"
	"github.com/musterfleet/muster/controlplane/internal/server"
	"github.com/musterfleet/muster/proto/value"
)

// Command returns `muster server`.
func Command(app *command.App) *cobra.Command {
	var config server.Config
	var level slog.Level
	var web webFlags
	auditRetention := remote.Span(365 * timespan.Day)
	retention := remote.Span(90 * timespan.Day)
	drain := remote.Span(30 * time.Second)
	cmd := &cobra.Command{
		Use:   "server",
		Short: "Run the control plane for enrolled nodes and rollouts, and its web console",
		Example: "muster server --demo\n" +
			"muster server --listen :7420 --prometheus http://prometheus.example.com:9090",
		Args: command.Args(cobra.NoArgs),
		PersistentPreRun: func(*cobra.Command, []string) {
			config.Database = cmp.Or(config.Database, os.Getenv("MUSTER_DATABASE"))
			playbook.RegisterURLPasswords(value.Text(config.Database), app.Secrets)
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			config.Rollouts.Drain = time.Duration(drain)
			config.Log = slog.New(slog.NewTextHandler(app.Stderr, &slog.HandlerOptions{Level: level}))
			config.AuditRetention = time.Duration(auditRetention)
			config.Rollouts.Retention = time.Duration(retention)
			config.Rollouts.Prometheus = cmp.Or(config.Rollouts.Prometheus, os.Getenv("MUSTER_PROMETHEUS"))
			if os.Getenv("GOGC") == "" {
				go tendMemory(cmd.Context())
			}
			if err := readWebFlags(cmd.Context(), app, &web, &config); err != nil {
				return err
			}
			if web.demo && !cmd.Flags().Changed("data") {
				if err := useTemporaryData(app, &config); err != nil {
					return err
				}
			}
			s, err := server.Open(cmd.Context(), config)
			if err != nil {
				return err
			}
			if s.FirstToken != "" {
				fmt.Fprintf(app.Stdout,
					"The first admin token is shown this once. Keep it:\n\nexport MUSTER_TOKEN=%s\n\n", s.FirstToken)
			}
			config.Log.Info("listening", "address", s.Address(), "metrics", s.MetricsAddress(), "data", s.Store.Dir,
				"console", s.URL())
			if web.demo {
				return runDemo(cmd.Context(), app, s)
			}
			return s.Run(cmd.Context())
		},
	}
	command.GroupFlags(cmd.PersistentFlags(), "Data", func(flags *pflag.FlagSet) {
		flags.StringVar(&config.Data, "data", defaultDataDirectory(), "the `DIR` for the database and the keys")
		flags.StringVar(&config.Database, "database", "", "the `URL` of a PostgreSQL database, which replicas share "+
			"(default $MUSTER_DATABASE, or else SQLite under --data)")
	})
	flags := cmd.Flags()
	command.GroupFlags(flags, "Addresses", func(flags *pflag.FlagSet) {
		flags.StringVar(&config.Listen, "listen", client.DefaultServer,
			"the `ADDRESS` of the TLS port, for the API, the nodes and the console")
		flags.StringVar(&config.MetricsListen, "metrics-listen", "127.0.0.1:7421",
			"the `ADDRESS` for /metrics, /healthz and /readyz, in plain HTTP; empty for none")
		flags.StringSliceVar(&config.Names, "tls-name", nil,
			"more `NAMES` for the certificate, for browsers and Prometheus")
		flags.StringVar(&config.Advertise, "advertise", "",
			"the `ADDRESS` at which other replicas reach this one (default that of --listen)")
	})
	command.GroupFlags(flags, "Data", func(flags *pflag.FlagSet) {
		flags.Var(&retention, "retention", "how long to keep a rollout and its log after its end; 0 for ever")
		flags.Var(&auditRetention, "audit-retention", "how long to keep the audit trail; 0 for ever")
		flags.BoolVar(&config.Rollouts.Restored, "restored", false,
			"pause all rollouts and schedules, as after a restore; "+
				"for a copy of the database's files, which the server cannot tell from its own")
	})
	command.GroupFlags(flags, "Rollouts", func(flags *pflag.FlagSet) {
		flags.StringVar(&config.Rollouts.Prometheus, "prometheus", "",
			"the `URL` of the Prometheus that gates query (default $MUSTER_PROMETHEUS)")
		flags.StringVar(&config.Rollouts.PrometheusConfig, "prometheus-config", "",
			"a `FILE` with the HTTP client configuration for Prometheus: credentials, TLS and headers")
		flags.StringVar(&config.Rollouts.ProjectUser, "project-user", "",
			"run the projects of no team as this `USER`, if the server is root (default a user for each run)")
		bindLimits(flags, &config.Rollouts.Limits)
		flags.StringVar(&config.Rollouts.WorkDir, "work-dir", "",
			"unpack running projects under this `DIR` (default $TMPDIR)")
		flags.Var(&drain, "drain", "how long a server that is stopping waits for running tasks")
	})
	web.bind(flags, &config)
	command.GroupFlags(flags, command.OutputGroup, func(flags *pflag.FlagSet) {
		flags.TextVar(&level, "log-level", slog.LevelInfo, "the least `LEVEL` to log: debug, info, warn or error")
	})
	command.GroupCommands(cmd, "Commands that open the data directory",
		backupCommand(app, &config), moveCommand(app, &config), adminTokenCommand(app, &config))
	command.GroupCommands(cmd, "Commands that call a running server",
		template.ApplyCommand(app), template.RotateKeyCommand(app))
	return cmd
}

func defaultDataDirectory() string {
	if home, err := os.UserHomeDir(); err == nil && os.Geteuid() != 0 {
		return filepath.Join(home, ".local/state/muster")
	}
	return "/var/lib/muster"
}

func backupCommand(app *command.App, config *server.Config) *cobra.Command {
	return &cobra.Command{
		Use:     "backup NEW_DIR",
		Short:   "Copy the data directory, keys included; safe while the server runs",
		Example: "muster server backup /backups/muster-monday",
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := server.Backup(cmd.Context(), *config, args[0])
			if err == nil {
				fmt.Fprintf(app.Stdout, "backed up to %s; to restore, give it to `muster server --data`\n", args[0])
			}
			return err
		},
	}
}

func moveCommand(app *command.App, config *server.Config) *cobra.Command {
	return &cobra.Command{
		Use:     "move --database URL",
		Short:   "Move the data directory's database to PostgreSQL, while no server runs",
		Example: "muster server move --database postgres://muster@db.example.com/muster",
		Args:    command.Args(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if config.Database == "" {
				return command.UsageError(cmd, errors.New("name an empty database with --database"))
			}
			rows, err := server.Move(cmd.Context(), *config)
			if err == nil {
				fmt.Fprintf(app.Stdout,
					"moved %d rows; start the server with --database, and give each further replica a copy of %s\n",
					rows, filepath.Join(config.Data, "keys"))
			}
			return err
		},
	}
}

func adminTokenCommand(app *command.App, config *server.Config) *cobra.Command {
	return &cobra.Command{
		Use:     "admin-token NAME",
		Short:   "Make an admin token straight in the data directory, when all others are lost",
		Example: "muster server admin-token rescue",
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			token, err := server.AdminToken(cmd.Context(), *config, args[0])
			if err == nil {
				fmt.Fprintln(app.Stdout, token)
			}
			return client.PlainStatus(err)
		},
	}
}
