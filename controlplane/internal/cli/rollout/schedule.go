package rollout

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func (r *commands) schedules() *cobra.Command {
	list := &cobra.Command{
		Use:     "list",
		Short:   "List the schedules",
		Example: "muster rollout schedule list",
		Args:    command.Args(cobra.NoArgs),
		RunE: r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, _ []string) error {
			reply, err := api.ListSchedules(ctx, &apiv1.ListSchedulesRequest{})
			if err != nil {
				return err
			}
			rows := [][]string{{"ID", "WHEN", "NEXT RUN", "BY", "NAME", "NOTE"}}
			for _, s := range reply.GetSchedules() {
				rows = append(rows, []string{
					s.GetId(),
					s.GetCron(),
					remote.TimeCell(s.GetNextRun()),
					s.GetCreatedBy(),
					s.GetName(),
					s.GetStopped(),
				})
			}
			return r.format.Show(r.Stdout, reply, rows)
		}),
	}
	remove := &cobra.Command{
		Use:     "remove ID",
		Short:   "Remove a schedule, and the drift that it found",
		Example: "muster rollout schedule remove ID",
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, args []string) error {
			reply, err := api.DeleteSchedule(ctx, &apiv1.DeleteScheduleRequest{Id: args[0]})
			if err != nil {
				return err
			}
			return r.format.Show(r.Stdout, reply, [][]string{{args[0], "removed"}})
		}),
	}
	resume := &cobra.Command{
		Use:     "resume",
		Short:   "Let all schedules, those of templates too, go on after a backup was restored",
		Example: "muster rollout schedule resume",
		Args:    command.Args(cobra.NoArgs),
		RunE: r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, _ []string) error {
			reply, err := api.ResumeSchedules(ctx, &apiv1.ResumeSchedulesRequest{})
			if err != nil {
				return err
			}
			return r.format.Show(r.Stdout, reply, [][]string{{"the schedules go on"}})
		}),
	}
	return command.Parent("schedule", "Check for drift with a why-run that repeats", r.addSchedule(), list, remove,
		resume)
}

func (r *commands) addSchedule() *cobra.Command {
	var flags startFlags
	cmd := &cobra.Command{
		Use:   "add WHEN PLAYBOOK...",
		Short: `Upload a project, and why-run it at times such as "0 3 * * *" or "@every 6h"`,
		Example: "muster rollout schedule add '@every 6h' site.yml\n" +
			"muster rollout schedule add 'CRON_TZ=Europe/Oslo 0 3 * * *' site.yml -l web",
		Args: command.Args(cobra.MinimumNArgs(2)),
		RunE: r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, args []string) error {
			flags.run.Converge.Options.WhyRun = true
			request, err := flags.upload(ctx, r.App, api, args[1:])
			if err != nil {
				return err
			}
			reply, err := api.CreateSchedule(ctx, &apiv1.CreateScheduleRequest{Cron: args[0], Rollout: request})
			if err != nil {
				return err
			}
			return r.format.Show(r.Stdout, reply, [][]string{{reply.GetSchedule().GetId()}})
		}),
	}
	flags.bind(cmd)
	for _, name := range []string{
		"approve", "approve-by-other", "rollback", "on-failure", "max-failures",
		"gate", "compare", "gate-hosts", "gate-delay", "gate-interval", "gate-failures", "gate-errors",
	} {
		cmd.Flags().Lookup(name).Hidden = true // The server says why a why-run takes none of these.
	}
	return cmd
}

func (r *commands) drift() *cobra.Command {
	return &cobra.Command{
		Use:     "drift",
		Short:   "Show each host's drift from each schedule, template or playbook that a why-run has checked",
		Example: "muster rollout drift",
		Args:    command.Args(cobra.NoArgs),
		RunE: r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, _ []string) error {
			found, err := allPages(func(offset uint32) ([]*apiv1.Drift, error) {
				page, err := api.ListDrift(ctx, &apiv1.ListDriftRequest{Offset: offset})
				return page.GetDrift(), err
			})
			if err != nil {
				return err
			}
			rows := [][]string{{"HOST", "STATE", "RESOURCES", "CHECKED", "SCHEDULE", "ROLLOUT", "FROM", "TEAM"}}
			for _, d := range found {
				rows = append(rows, []string{
					d.GetHost(),
					rolloutview.DriftWord(d),
					fmt.Sprint(d.GetResources()),
					remote.TimeCell(d.GetChecked()),
					d.GetScheduleId(),
					d.GetRolloutId(),
					rolloutview.DriftSource(d),
					d.GetTeam(),
				})
			}
			return r.format.Show(r.Stdout, &apiv1.ListDriftResponse{Drift: found}, withoutEmptyTeams(rows))
		}),
	}
}
