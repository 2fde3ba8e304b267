package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

func (r *rolloutCommands) list() *cobra.Command {
	var request apiv1.ListRolloutsRequest
	var state string
	cmd := &cobra.Command{
		Use: "list", Short: "List rollouts, newest first", Args: usage(cobra.NoArgs),
		RunE: r.call(func(ctx context.Context, api rolloutClient, _ []string) error {
			if request.State = apiv1.RolloutState(apiv1.RolloutState_value["ROLLOUT_STATE_"+strings.ToUpper(state)]); request.GetState() == 0 && state != "" {
				return exit{exitUsage, fmt.Errorf("--state must be one such as running, awaiting_approval or failed, not %q", state)}
			}
			reply, err := api.ListRollouts(ctx, &request)
			if err != nil {
				return err
			}
			rows := [][]string{{"ID", "STATE", "WAVE", "HOSTS", "STARTED", "BY", "NAME"}}
			for _, one := range reply.GetRollouts() {
				wave := fmt.Sprintf("%d/%d", min(int(one.GetCurrentWave())+1, len(one.GetWaves())), len(one.GetWaves()))
				if slices.ContainsFunc(one.GetWaves(), (*apiv1.Wave).GetRollback) {
					wave = "rollback"
				}
				rows = append(rows, []string{one.GetId(), stateCell(one.GetState()), wave, fmt.Sprint(one.GetHosts()), timeCell(one.GetCreated()), one.GetStartedBy(), one.GetName()})
			}
			return r.showReply(&r.format, reply, rows)
		}),
	}
	cmd.Flags().Uint32Var(&request.Limit, "limit", 50, "show at most `N`")
	cmd.Flags().StringVar(&request.Template, "template", "", "only those of the template with this `NAME`")
	cmd.Flags().StringVar(&state, "state", "", "only those in this `STATE`")
	cmd.Flags().StringVar(&request.Before, "before", "", "only those older than the rollout with this `ID`")
	return cmd
}

// allPages joins the pages of a list that is read by offset.
func allPages[T any](read func(offset uint32) ([]T, error)) (all []T, err error) {
	for {
		page, err := read(uint32(len(all)))
		if all = append(all, page...); err != nil || len(page) < rollout.PageRows {
			return all, err
		}
	}
}

func (r *rolloutCommands) show() *cobra.Command {
	var everyHost bool
	cmd := &cobra.Command{
		Use: "show ID", Short: "Show a rollout's waves, its gates, and the hosts that need attention", Args: usage(cobra.ExactArgs(1)),
		RunE: r.call(func(ctx context.Context, api rolloutClient, args []string) error {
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
			} else if !r.format.json {
				return r.describe(reply.GetRollout(), hosts, everyHost)
			}
			state, stateErr := replyValue(reply)
			listed, hostsErr := replyValue(&apiv1.ListRolloutHostsResponse{Hosts: hosts})
			if err := errors.Join(stateErr, hostsErr); err != nil {
				return err
			}
			return r.showValue(state.(*value.Map).Update(listed.(*value.Map)))
		}),
	}
	cmd.Flags().BoolVar(&everyHost, "hosts", false, "list every host")
	return cmd
}

func (r *rolloutCommands) describe(state *apiv1.Rollout, hosts []*apiv1.RolloutHost, everyHost bool) error {
	launch := state.GetLaunch()
	facts := slices.DeleteFunc([][]string{
		{"rollout", state.GetId()}, {"name", state.GetName()}, {"state", stateCell(state.GetState())},
		{"started", timeCell(state.GetCreated()) + " by " + state.GetStartedBy()}, {"ended", timeCell(state.GetFinished())},
		{"retry of", state.GetRetryOf()}, {"retried by", state.GetRetriedBy()}, {"schedule", state.GetScheduleId()},
		{"template", launch.GetTemplate()}, {"project", launch.GetProject()}, {"commit", launch.GetCommit()}, {"answers", labelsCell(launch.GetAnswers())},
	}, func(row []string) bool { return row[1] == "" })
	waves := [][]string{{"WAVE", "STATE", "HOSTS", "SUCCEEDED", "CHANGED", "FAILED", "HELD", "SOAKS UNTIL", "APPROVED BY"}}
	gates := [][]string{{"WAVE", "GATE", "PASSED", "FAILED", "LAST SAW"}}
	for i, wave := range state.GetWaves() {
		name := fmt.Sprint(i + 1)
		if wave.GetRollback() {
			name = "rollback"
		}
		waves = append(waves, []string{
			name, stateCell(wave.GetState()), fmt.Sprint(wave.GetHosts()), fmt.Sprint(wave.GetSucceeded()), fmt.Sprint(wave.GetChanged()),
			fmt.Sprint(wave.GetFailed()), fmt.Sprint(wave.GetHeld()), timeCell(wave.GetSoakUntil()), wave.GetApprovedBy(),
		})
		for j, tally := range wave.GetGates() {
			if tally.GetLast() != nil {
				gates = append(gates, []string{name, gate.Describe(state.GetPolicy().GetGates()[j]), fmt.Sprint(tally.GetPassed()), fmt.Sprint(tally.GetFailed()), gate.Seen(tally.GetLast())})
			}
		}
	}
	attention := [][]string{{"HOST", "WAVE", "STATE", "UPDATED", "HANDLERS OWED", "MESSAGE"}}
	for _, host := range hosts {
		troubled := host.GetState() >= apiv1.HostState_HOST_STATE_FAILED && host.GetState() <= apiv1.HostState_HOST_STATE_HELD
		if everyHost || troubled || host.GetMessage() != "" || len(host.GetOwedHandlers()) > 0 {
			attention = append(attention, []string{
				host.GetName(), fmt.Sprint(host.GetWave() + 1), stateCell(host.GetState()), fmt.Sprint(host.GetUpdated()), strings.Join(host.GetOwedHandlers(), ", "), host.GetMessage(),
			})
		}
	}
	err := r.showReply(&r.format, state, facts)
	if state.GetReason() != "" {
		fmt.Fprintf(r.stdout, "\n%s\n", report.Neutralise(state.GetReason()))
	}
	for _, table := range [][][]string{waves, gates, attention} {
		if len(table) > 1 {
			fmt.Fprintln(r.stdout)
			err = errors.Join(err, r.showReply(&r.format, state, table))
		}
	}
	return err
}
