package rollout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// FollowHelp describes --follow.
const FollowHelp = "show its log until it ends, and exit with 2 unless it succeeds"

// reconnectPatience is how long a follower waits for a server that has gone.
const reconnectPatience = 5 * time.Minute

// Watcher shows a rollout as it starts and runs.
type Watcher struct {
	*command.App
	API    apiv1.RolloutServiceClient
	Format remote.Format
}

func (r *commands) watcher(api apiv1.RolloutServiceClient) Watcher {
	return Watcher{r.App, api, r.format}
}

// Started waits until the server has compiled the project, so that a fault in it is shown at once.
func (w Watcher) Started(ctx context.Context, state *apiv1.Rollout, follow bool) error {
	if follow {
		fmt.Fprintln(w.Stderr, "rollout", state.GetId(), "has started, and goes on if you leave")
		return w.readLog(ctx, &apiv1.ReadRolloutLogRequest{Id: state.GetId(), Follow: true})
	}
	for !rolloutview.Compiled(state) && state.GetFinished() == nil {
		time.Sleep(50 * time.Millisecond)
		reply, err := w.API.GetRollout(ctx, &apiv1.GetRolloutRequest{Id: state.GetId()})
		if err != nil { // The rollout is stored, and needs nobody to watch it.
			break
		}
		state = reply.GetRollout()
	}
	succeeded := state.GetState() == apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED
	if len(state.GetWaves()) == 0 && state.GetFinished() != nil && !succeeded {
		return command.Exit(command.ExitBadInput, errors.New(state.GetReason()))
	}
	for _, warning := range state.GetGateWarnings() {
		fmt.Fprintln(w.Stderr, "warning:", report.Neutralise(warning))
	}
	return w.Format.Show(w.Stdout, &apiv1.StartRolloutResponse{Rollout: state}, [][]string{{state.GetId()}})
}

// readLog takes up where it was when the server restarts under a follower.
func (w Watcher) readLog(ctx context.Context, request *apiv1.ReadRolloutLogRequest) error {
	for heard := (time.Time{}); ; time.Sleep(250 * time.Millisecond) {
		connected, err := w.printLog(ctx, request)
		if !request.GetFollow() {
			return err
		} else if connected {
			heard = time.Now()
		}
		var reply *apiv1.GetRolloutResponse
		if err == nil {
			reply, err = w.API.GetRollout(ctx, &apiv1.GetRolloutRequest{Id: request.GetId()})
		}
		switch {
		case status.Code(err) == codes.Unavailable && time.Since(heard) < reconnectPatience:
		case err == nil && reply.GetRollout().GetState() != apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED:
			return command.Exit(command.ExitFailed, nil)
		default:
			return err
		}
	}
}

func (w Watcher) printLog(
	ctx context.Context, request *apiv1.ReadRolloutLogRequest,
) (connected bool, err error) {
	stream, err := w.API.ReadRolloutLog(ctx, request)
	if err != nil {
		return false, err
	}
	for {
		page, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return true, nil
		} else if err != nil {
			return true, err
		}
		var out strings.Builder
		for _, entry := range page.GetEntries() {
			request.After = entry.GetSequence()
			if !w.Format.JSON {
				out.WriteString(entry.GetText())
			} else if entry.GetJson() != "" {
				out.WriteString(entry.GetJson() + "\n")
			}
		}
		if _, err := io.WriteString(w.Stdout, report.Neutralise(out.String())); err != nil {
			return true, err
		}
	}
}
