package console

import apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"

func (v *visit) setFreeze() error {
	// The form is shown only while there is none.
	_, err := v.rollouts.SetFreeze(v.ctx, &apiv1.SetFreezeRequest{Reason: v.form().text("reason"), Version: "none"})
	return v.backToHistory(err)
}

func (v *visit) liftFreeze() error {
	_, err := v.rollouts.LiftFreeze(v.ctx, &apiv1.LiftFreezeRequest{Version: v.form().text("version")})
	return v.backToHistory(err)
}

func (v *visit) resumeSchedules() error {
	_, err := v.rollouts.ResumeSchedules(v.ctx, &apiv1.ResumeSchedulesRequest{})
	return v.backToHistory(err)
}

func (v *visit) backToHistory(err error) error {
	if err != nil {
		return err
	}
	return v.redirect("/rollouts")
}
