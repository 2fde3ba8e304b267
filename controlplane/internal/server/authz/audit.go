package authz

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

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
	return t.RecordIn(ctx, tx, TeamOf(ctx), action, subject, detail)
}

// RecordIn is [Trail.Record] for a change to what a team has, whoever makes it. That team may read the entry.
func (t *Trail) RecordIn(ctx context.Context, tx store.Querier, team, action, subject, detail string) error {
	id, err := uuid.NewV7()
	if err != nil {
		return err
	}
	caller := CallerOf(ctx)
	_, err = tx.ExecContext(ctx, `
		INSERT INTO audit (id, at, actor, address, action, subject, detail, team)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		id.String(), store.At(t.Now()), caller.actor(), caller.Address, action, subject, detail, team)
	return err
}

// Prune deletes the entries that are older than retention.
func (t *Trail) Prune(ctx context.Context, retention time.Duration) error {
	_, err := t.Store.DB.ExecContext(ctx, `DELETE FROM audit WHERE at < $1`, store.At(t.Now().Add(-retention)))
	return err
}

var (
	actionPattern  = regexp.MustCompile(`^[a-z.-]{1,100}$`)
	rolloutPattern = regexp.MustCompile(`^[a-z0-9]{10}$`)
)

func auditFilter(team string, request *apiv1.ListAuditRequest) (*store.Filter, error) {
	filter := &store.Filter{}
	filter.Add(filter.Parameter(team) + ` IN ('', team)`)
	if token := request.GetPageToken(); token != "" {
		filter.Add(`id < ` + filter.Parameter(token))
	}
	if actor := strings.TrimSpace(request.GetActor()); actor != "" {
		filter.Add(`actor IN (` + filter.Parameter(actor) + `, ` + filter.Parameter(UserPrefix+actor) + `)`)
	}
	if subject := strings.TrimSpace(request.GetSubject()); subject != "" {
		filter.Add(`subject = ` + filter.Parameter(subject))
	}
	if action := strings.ToLower(strings.TrimSpace(request.GetAction())); action != "" {
		if !actionPattern.MatchString(action) {
			return nil, errors.New("an action is one such as rollout.cancel, or all of a kind, such as rollout")
		}
		filter.Add(`action || '.' LIKE ` + filter.Parameter(strings.TrimSuffix(action, ".")+".%"))
	}
	if id := strings.ToLower(strings.TrimSpace(request.GetRollout())); id != "" {
		if !rolloutPattern.MatchString(id) {
			return nil, errors.New("a rollout's id has ten letters and digits; see `muster rollout list`")
		}
		// The subject of a launch is its template, and the detail names the rollout.
		filter.Add(`subject = ` + filter.Parameter(id) + ` OR detail LIKE ` + filter.Parameter("%"+id+"%"))
	}
	return filter, filter.Period("at", request.GetSince(), request.GetUntil())
}

// ListAudit implements the gRPC service.
func (s *Service) ListAudit(ctx context.Context, request *apiv1.ListAuditRequest) (*apiv1.ListAuditResponse, error) {
	filter, err := auditFilter(TeamOf(ctx), request)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	size := store.PageSize(request.GetPageSize())
	limit := filter.Parameter(size)
	entries, err := store.Select(ctx, s.Store.Reader, scanEntry, `
		SELECT id, at, actor, address, action, subject, detail, team FROM audit `+filter.Where()+`
		ORDER BY id DESC LIMIT `+limit, filter.Arguments()...)
	response := &apiv1.ListAuditResponse{Entries: entries}
	if len(entries) == size {
		response.NextPageToken = entries[size-1].GetId()
	}
	return response, err
}

func scanEntry(row store.Row) (*apiv1.AuditEntry, error) {
	var entry apiv1.AuditEntry
	var at store.Time
	err := row.Scan(&entry.Id, &at, &entry.Actor, &entry.Address, &entry.Action, &entry.Subject, &entry.Detail,
		&entry.Team)
	entry.Time = at.Proto()
	return &entry, err
}
