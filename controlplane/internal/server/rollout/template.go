package rollout

import (
	"context"
	"database/sql"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/storedsecrets"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

// Templates is where the rollouts that have a [apiv1.Launch] come from.
type Templates interface {
	// RenewInputs checks that the caller may launch again, and gathers the secrets as they are now.
	RenewInputs(
		ctx context.Context, launch *apiv1.Launch, secretAnswers map[string]string,
	) (*apiv1.Launch, *journalv1.TemplateInputs, error)
	// MayRead checks that the caller may see all that a launch has made, secrets included.
	MayRead(ctx context.Context, launch *apiv1.Launch) error
	// Announce runs in the transaction in which the event happens.
	Announce(ctx context.Context, tx *sql.Tx, event string, r *apiv1.Rollout) error
}

// Launch starts a template's rollout. The caller inputs no code, so needs no right to.
// Also, unless nil, runs in the same transaction.
func (m *Manager) Launch(
	ctx context.Context,
	request *apiv1.StartRolloutRequest,
	launch *apiv1.Launch,
	inputs *journalv1.TemplateInputs,
	also func(*sql.Tx) error,
) (*apiv1.Rollout, error) {
	r, err := m.describe(ctx, request)
	if err != nil {
		return nil, err
	}
	r.Launch = launch
	action := "template.launch"
	if request.GetOptions().GetWhyRun() {
		action = "template.why-run"
	}
	return r, m.store.Tx(ctx, func(tx *sql.Tx) error {
		if also != nil {
			if err := also(tx); err != nil {
				return err
			}
		}
		if err := m.create(ctx, tx, r, request.GetOptions(), nil); err != nil {
			return err
		}
		return errors.Join(m.saveInputs(ctx, tx, r.GetId(), inputs),
			m.trail.Record(ctx, tx, action, launch.GetTemplate(), "rollout "+r.GetId()))
	})
}

// Keep stores a snapshot that the server has made for a launch, and returns its id. Nobody has uploaded it.
func (m *Manager) Keep(ctx context.Context, archive []byte) (id string, err error) {
	return m.keep(ctx, archive, func(*sql.Tx, string) error { return nil })
}

// keep runs ifNew in the transaction that stores the snapshot, unless the server has that already.
func (m *Manager) keep(ctx context.Context, archive []byte, ifNew func(tx *sql.Tx, id string) error) (string, error) {
	id := m.key.Digest(archive)
	team := authz.TeamOf(ctx)
	if team != "" {
		id = m.key.Digest([]byte(team + " " + id))
	}
	return id, m.store.Tx(ctx, func(tx *sql.Tx) error {
		now := store.At(m.trail.Now())
		known, err := store.Changed(tx.ExecContext(ctx, `UPDATE projects SET uploaded_at = $2 WHERE id = $1`, id, now))
		if known || err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `
			INSERT INTO projects (id, uploaded_at, sealed_archive, team) VALUES ($1, $2, $3, $4) ON CONFLICT (id)
			DO UPDATE SET uploaded_at = excluded.uploaded_at`,
			id, now, m.key.Seal("project "+id, archive), team)
		return errors.Join(err, ifNew(tx, id))
	})
}

// Archive returns a snapshot of the caller's team.
func (m *Manager) Archive(ctx context.Context, id string) ([]byte, error) {
	const query = `SELECT id FROM projects WHERE id = $1 AND team = $2`
	row := m.store.Reader.QueryRowContext(ctx, query, id, authz.TeamOf(ctx))
	if _, err := store.ScanValue[string](row); err != nil {
		return nil, err
	}
	return m.project(ctx, id)
}

// CheckPolicy finds the faults in a policy that is to be used later.
func CheckPolicy(policy *apiv1.RolloutPolicy) error {
	_, err := completePolicy(policy)
	return err
}

func inputsOwner(id string) string { return "rollout " + id }

const inputsName = "supplies"

func (m *Manager) saveInputs(ctx context.Context, tx *sql.Tx, id string, inputs *journalv1.TemplateInputs) error {
	if inputs == nil {
		return nil
	}
	encoded, err := proto.Marshal(inputs)
	if err != nil {
		return err
	}
	return storedsecrets.Table{
		Store: m.store,
	}.Replace(ctx, tx, inputsOwner(id), map[string]string{inputsName: string(encoded)})
}

// loadInputs returns nil for a rollout that no template launched.
func (m *Manager) loadInputs(ctx context.Context, id string) (*journalv1.TemplateInputs, error) {
	stored, err := storedsecrets.Table{Store: m.store}.Read(ctx, m.store.Reader, inputsOwner(id))
	if err != nil || len(stored) == 0 {
		return nil, err
	}
	inputs := &journalv1.TemplateInputs{}
	return inputs, proto.Unmarshal([]byte(stored[inputsName]), inputs)
}

func (m *Manager) renewInputs(
	ctx context.Context, request *apiv1.RetryRolloutRequest,
) (*apiv1.Launch, *journalv1.TemplateInputs, error) {
	switch r, err := load(ctx, m.store.Reader, request.GetId()); {
	case err != nil:
		return nil, nil, err
	case r.Launch != nil:
		return m.Templates.RenewInputs(authz.InTeam(ctx, r.Team), r.Launch, request.GetAnswers())
	case len(request.GetAnswers()) > 0:
		return nil, nil, status.Error(codes.InvalidArgument,
			"the rollout came from no template, so it has no questions to answer")
	}
	return nil, nil, nil
}

// scrub erases what is left in the database's files of the secrets of rollouts that have ended.
func (m *Manager) scrub(ctx context.Context) error {
	if m.scrubbed.Swap(true) {
		return nil
	}
	done, err := m.store.Scrub(ctx)
	if !done {
		m.scrubbed.Store(false)
	}
	return err
}
