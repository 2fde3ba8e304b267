package templates

import (
	"context"
	"database/sql"
	"math"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// failingRow is a notification whose last attempt failed.
type failingRow struct{ template, urlHash, lastError string }

func loadFailing(ctx context.Context, db store.Querier) ([]failingRow, error) {
	scan := func(row store.Row) (f failingRow, err error) {
		err = row.Scan(&f.template, &f.urlHash, &f.lastError)
		return f, err
	}
	return store.Select(ctx, db, scan,
		`SELECT template, url_hash, last_error FROM failing_notifications WHERE team = $1`, authz.TeamOf(ctx))
}

func (f failingRow) isOf(n *apiv1.Notification) bool { return authz.Hash(n.GetUrl()) == f.urlHash }

func (f failingRow) drop(ctx context.Context, db store.Querier) error {
	_, err := db.ExecContext(ctx,
		`DELETE FROM failing_notifications WHERE team = $1 AND template = $2 AND url_hash = $3`,
		authz.TeamOf(ctx), f.template, f.urlHash)
	return err
}

// keep does nothing for a notification that has been taken out of its template since.
func (f failingRow) keep(ctx context.Context, tx *sql.Tx) error {
	t, err := loadTemplate(ctx, tx, f.template)
	if status.Code(err) == codes.NotFound {
		return nil
	}
	if err != nil || !slices.ContainsFunc(t.GetNotifications(), f.isOf) {
		return err
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO failing_notifications (team, template, url_hash, last_error) VALUES ($1, $2, $3, $4)
		ON CONFLICT (team, template, url_hash) DO UPDATE SET last_error = excluded.last_error`,
		authz.TeamOf(ctx), f.template, f.urlHash, f.lastError)
	return err
}

// planNotifications forgets the failures of the addresses that a template no longer has.
func planNotifications(ctx context.Context, tx *sql.Tx, t *apiv1.Template) error {
	for _, n := range t.GetNotifications() {
		n.LastError = ""
		if n.GetFormat() == FormatJSON { // One spelling, so that saving the form changes nothing.
			n.Format = ""
		}
	}
	rows, err := loadFailing(ctx, tx)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if row.template != t.GetName() || slices.ContainsFunc(t.GetNotifications(), row.isOf) {
			continue
		}
		if err := row.drop(ctx, tx); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) addFailures(ctx context.Context, templates []*apiv1.Template) error {
	rows, err := loadFailing(ctx, s.store.Reader)
	for _, row := range rows {
		for _, n := range find(templates, row.template).GetNotifications() {
			if row.isOf(n) {
				n.LastError = row.lastError
			}
		}
	}
	return err
}

// countFailing is not a number while the database cannot say.
func (s *Service) countFailing() float64 {
	ctx, cancel := context.WithTimeout(context.Background(), countPatience)
	defer cancel()
	var count float64
	if s.store.Reader.QueryRowContext(ctx, `SELECT count(*) FROM failing_notifications`).Scan(&count) != nil {
		return math.NaN()
	}
	return count
}

// Failing counts the notifications of a listed template whose last attempt failed.
func Failing(t *apiv1.Template) (count int) {
	for _, n := range t.GetNotifications() {
		if n.GetLastError() != "" {
			count++
		}
	}
	return count
}
