package authz

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Trail is the record of who did what.
type Trail struct {
	Store *store.Store
	Now   func() time.Time
}

// Record notes what the caller of ctx did, such as "node.hold" to "web1". Give
// it the transaction that makes the change, so that neither exists without the
// other. Subject and detail must hold no secret.
func (t *Trail) Record(ctx context.Context, tx store.Querier, action, subject, detail string) error {
	id, err := uuid.NewV7()
	if err != nil {
		return err
	}
	caller := CallerOf(ctx)
	_, err = tx.ExecContext(ctx,
		`INSERT INTO audit (id, at, actor, address, action, subject, detail) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		id.String(), store.At(t.Now()), caller.actor(), caller.Address, action, subject, detail)
	return err
}

// Prune deletes the entries that are older than retention.
func (t *Trail) Prune(ctx context.Context, retention time.Duration) error {
	_, err := t.Store.DB.ExecContext(ctx, `DELETE FROM audit WHERE at < $1`, store.At(t.Now().Add(-retention)))
	return err
}

// ListAudit implements the gRPC service.
func (s *Service) ListAudit(ctx context.Context, request *apiv1.ListAuditRequest) (*apiv1.ListAuditResponse, error) {
	size := store.PageSize(request.GetPageSize())
	entries, err := store.Select(ctx, s.Store.Reader, scanEntry, `
		SELECT id, at, actor, address, action, subject, detail FROM audit
		WHERE ($1 = '' OR id < $1) AND $2 IN ('', actor) AND $3 IN ('', subject) ORDER BY id DESC LIMIT $4`,
		request.GetPageToken(), request.GetActor(), request.GetSubject(), size)
	response := &apiv1.ListAuditResponse{Entries: entries}
	if len(entries) == size {
		response.NextPageToken = entries[size-1].GetId()
	}
	return response, err
}

func scanEntry(row store.Row) (*apiv1.AuditEntry, error) {
	var entry apiv1.AuditEntry
	var at store.Time
	err := row.Scan(&entry.Id, &at, &entry.Actor, &entry.Address, &entry.Action, &entry.Subject, &entry.Detail)
	entry.Time = at.Proto()
	return &entry, err
}
