package rollout

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// Confirm implements the gRPC service. The question outlasts a worker that is lost, so it can be approved meanwhile.
func (s *session) Confirm(ctx context.Context, request *workerv1.ConfirmRequest) (*workerv1.ConfirmResponse, error) {
	d := s.driver
	id := d.key.Digest([]byte(request.GetId()))
	reply := &workerv1.ConfirmResponse{}
	err := s.poll(ctx, func(r progress, changed <-chan struct{}) (done bool, err error) {
		prompts := r.wave().GetPrompts()
		asked := slices.IndexFunc(prompts, func(prompt *apiv1.Prompt) bool { return prompt.GetId() == id })
		switch {
		case r.Cancelled || r.wave().GetTimedOut():
			reply.Stop = true
			return true, nil
		case r.wave().GetState() != apiv1.WaveState_WAVE_STATE_RUNNING:
			return false, errOutOfTurn
		case asked >= 0 && prompts[asked].GetApprovedBy() != "":
			return true, nil
		case asked >= 0:
			return false, await(ctx, changed, pollInterval)
		case len(prompts) >= mostPrompts:
			return false, workerLost{fmt.Errorf("one wave has put more than the limit of %d prompts", mostPrompts)}
		}
		return false, d.advance(ctx, func(_ *sql.Tx, r progress) error {
			r.ask(&apiv1.Prompt{
				Id:   id,
				Task: d.key.Digest([]byte(request.GetTask())),
				Text: clip(request.GetText(), longestName),
			})
			return nil
		})
	})
	return reply, err
}
