package console

import (
	"cmp"
	"context"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/lang/timespan"
	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const historyRows = 50

// period reads the filters From and To, which are days in the reader's zone.
func (v *visit) period() (since, until *timestamppb.Timestamp, err error) {
	from, to := v.query.Get("since"), v.query.Get("until")
	if from == "" && to == "" {
		return nil, nil, nil
	}
	zone, err := time.LoadLocation(v.query.Get("zone"))
	if err != nil {
		return nil, nil, invalid("the server knows no time zone called %.60q", v.query.Get("zone"))
	}
	now := time.Now().In(zone)
	if from != "" {
		begin, _, err := timespan.ParsePeriod(from, now)
		if err != nil {
			return nil, nil, invalid("From: %s", err)
		}
		since = timestamppb.New(begin)
	}
	if to != "" {
		_, end, err := timespan.ParsePeriod(to, now)
		if err != nil {
			return nil, nil, invalid("To: %s", err)
		}
		until = timestamppb.New(end)
	}
	return since, until, nil
}

// noteBadFilter lets a list's page say what is wrong with a filter, above the form that still holds it.
func (v *visit) noteBadFilter(err error) error {
	if status.Code(err) != codes.InvalidArgument {
		return err
	}
	v.note(err)
	return nil
}

func (v *visit) findRollouts() (*apiv1.ListRolloutsResponse, error) {
	since, until, err := v.period()
	if err != nil {
		return nil, err
	}
	request := &apiv1.ListRolloutsRequest{
		Limit:    historyRows,
		Before:   v.query.Get("before"),
		Template: v.query.Get("template"),
		Host:     strings.TrimSpace(v.query.Get("host")),
		Outcome:  v.query.Get("outcome"),
		Since:    since,
		Until:    until,
	}
	state := v.query.Get("state")
	number, known := apiv1.RolloutState_value["ROLLOUT_STATE_"+strings.ToUpper(cmp.Or(state, "unspecified"))]
	switch {
	case !known:
		return nil, invalid("no rollout has the state %.40q; choose one from the list", state)
	case state == "failed" && request.GetHost() == "" && request.GetOutcome() == "":
		request.Outcome = state // Whoever looks for failures also wants those that a budget has allowed.
	default:
		request.State = apiv1.RolloutState(number)
	}
	return v.rollouts.ListRollouts(v.ctx, request)
}

func (v *visit) history() error {
	v.live = v.query.Get("before") == ""
	found, err := v.findRollouts()
	if err := v.noteBadFilter(err); err != nil {
		return err
	}
	templates, err := v.definitions(templates.KindTemplate, "")
	if err != nil {
		return err
	}
	stopped, err := v.rollouts.GetFreeze(v.ctx, &apiv1.GetFreezeRequest{})
	if err != nil {
		return err
	}
	return v.render(historyPage(v, stopped, found, namesOf(templates.GetDefinitions().GetTemplates())))
}

// foreignTeam is the team that something belongs to, unless the visitor acts in that one.
func foreignTeam(ctx context.Context, team string) string {
	return either(team == authz.TeamOf(ctx), "", team)
}
