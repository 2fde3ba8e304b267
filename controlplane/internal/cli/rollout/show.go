package rollout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

func (r *commands) list() *cobra.Command {
	var request apiv1.ListRolloutsRequest
	var state string
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List rollouts, newest first",
		Example: "muster rollout list --state running\nmuster rollout list --host web1 --outcome failed --since yesterday",
		Args:    command.Args(cobra.NoArgs),
		RunE: r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, _ []string) error {
			request.State = apiv1.RolloutState(apiv1.RolloutState_value["ROLLOUT_STATE_"+strings.ToUpper(state)])
			if request.GetState() == 0 && state != "" {
				return command.Exit(
					command.ExitUsage,
					fmt.Errorf("--state must be one such as running, awaiting_approval or failed, not %q", state))

			}
			reply, err := api.ListRollouts(ctx, &request)
			if err != nil {
				return err
			}
			if err := r.format.Show(r.Stdout, reply, historyRows(reply, request.GetHost() != "")); err != nil {
				return err
			}
			return r.noteOlder(ctx, api, &request, reply.GetRollouts())
		}),
	}
	command.GroupFlags(cmd.Flags(), "Filters", func(flags *pflag.FlagSet) {
		flags.Uint32Var(&request.Limit, "limit", 50, "show at most `N`")
		flags.StringVar(&request.Template, "template", "", "only those of the template with this `NAME`")
		flags.StringVar(&state, "state", "", "only those in this `STATE`")
		flags.StringVar(&request.Before, "before", "", "only those older than the rollout with this `ID`")
		flags.StringVar(&request.Host, "host", "", "only those that had the host with this `NAME`")
		flags.StringVar(&request.Outcome, "outcome", "",
			"only those where that host, or any, had this `OUTCOME`: "+
				"failed, unreachable, changed, unchanged, held, missed or rolled_back")
		remote.BindPeriod(flags, &request.Since, &request.Until)
	})
	return cmd
}

// noteOlder keeps a list that its limit has cut from passing for the whole history.
func (r *commands) noteOlder(
	ctx context.Context, api apiv1.RolloutServiceClient, request *apiv1.ListRolloutsRequest, shown []*apiv1.Rollout,
) error {
	if len(shown) == 0 {
		return nil
	}
	request.Before = shown[len(shown)-1].GetId()
	request.Limit = 1
	older, err := api.ListRollouts(ctx, request)
	if len(older.GetRollouts()) > 0 {
		fmt.Fprintln(r.Stderr, "there are older ones; see them with --before", request.GetBefore())
	}
	return err
}

// historyRows says how the host fared, if one was asked for, and else names the hosts that failed.
func historyRows(list *apiv1.ListRolloutsResponse, byHost bool) [][]string {
	rows := [][]string{
		{"ID", "STATE", "WAVE", "HOSTS", "STARTED", "BY", "NAME", remote.Either(byHost, "OUTCOME", "FAILED"), "TEAM"},
	}
	noted := rolloutview.NotedHosts(list)
	for _, one := range list.GetRollouts() {
		var words []string
		for _, host := range noted[one.GetId()] {
			words = append(words, remote.Either(byHost, rolloutview.Fared(one, host), host.GetName()))
		}
		hosts := strings.Join(words, ",")
		if more := int(rolloutview.Failed(one)) - len(words); !byHost && len(words) > 0 && more > 0 {
			hosts += fmt.Sprintf(" and %d more", more)
		}
		rows = append(rows, []string{
			one.GetId(), stateCell(one.GetState()), progressCell(one), fmt.Sprint(one.GetHosts()),
			remote.TimeCell(one.GetCreated()), one.GetStartedBy(), one.GetName(), hosts, one.GetTeam(),
		})
	}
	return withoutEmptyTeams(rows)
}

// withoutEmptyTeams drops the last column, which is that of teams, if no row has one.
func withoutEmptyTeams(rows [][]string) [][]string {
	last := len(rows[0]) - 1
	if slices.ContainsFunc(rows[1:], func(row []string) bool { return row[last] != "" }) {
		return rows
	}
	for i, row := range rows {
		rows[i] = row[:last]
	}
	return rows
}

func progressCell(state *apiv1.Rollout) string {
	if slices.ContainsFunc(state.GetWaves(), (*apiv1.Wave).GetRollback) {
		return "rollback"
	}
	place := rolloutview.Arrange(state).Place(state.GetCurrentWave())
	if place.Plays > 1 {
		return place.String()
	}
	return fmt.Sprintf("%d/%d", place.Wave, place.Waves)
}

// allPages joins the pages of a list that is read by offset.
func allPages[T any](read func(offset uint32) ([]T, error)) (all []T, err error) {
	for {
		page, err := read(uint32(len(all)))
		all = append(all, page...)
		if err != nil || len(page) < rollout.PageRows {
			return all, err
		}
	}
}

func (r *commands) show() *cobra.Command {
	var everyHost bool
	cmd := &cobra.Command{
		Use:     "show ID",
		Short:   "Show a rollout's plays and waves, its gates, and the hosts that need attention",
		Example: "muster rollout show ID --hosts",
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, args []string) error {
			reply, err := api.GetRollout(ctx, &apiv1.GetRolloutRequest{Id: args[0]})
			if err != nil {
				return err
			}
			hosts, err := allPages(func(offset uint32) ([]*apiv1.RolloutHost, error) {
				page, err := api.ListRolloutHosts(ctx, &apiv1.ListRolloutHostsRequest{Id: args[0], Offset: offset})
				return page.GetHosts(), err
			})
			if err != nil {
				return err
			} else if !r.format.JSON {
				_, err = io.WriteString(r.Stdout, describeRollout(reply.GetRollout(), hosts, everyHost))
				return err
			}
			state, stateErr := remote.ReplyValue(reply)
			listed, hostsErr := remote.ReplyValue(&apiv1.ListRolloutHostsResponse{Hosts: hosts})
			if err := errors.Join(stateErr, hostsErr); err != nil {
				return err
			}
			return remote.ShowValue(r.Stdout, state.(*value.Map).Update(listed.(*value.Map)))
		}),
	}
	cmd.Flags().BoolVar(&everyHost, "hosts", false, "list every host")
	return cmd
}
