package console

import apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"

const auditRows = 100

func (v *visit) findAudit() (*apiv1.ListAuditResponse, error) {
	since, until, err := v.period()
	if err != nil {
		return nil, err
	}
	return v.trail.ListAudit(v.ctx, &apiv1.ListAuditRequest{
		PageSize:  auditRows,
		PageToken: v.query.Get("before"),
		Actor:     v.query.Get("actor"),
		Subject:   v.query.Get("subject"),
		Action:    v.query.Get("action"),
		Rollout:   v.query.Get("rollout"),
		Since:     since,
		Until:     until,
	})
}

func (v *visit) audit() error {
	found, err := v.findAudit()
	if err := v.noteBadFilter(err); err != nil {
		return err
	}
	return v.render(auditPage(v, found))
}
