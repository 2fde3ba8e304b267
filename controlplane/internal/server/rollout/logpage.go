package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	// mostScanned bounds the entries that one page looks through, and so how long it holds the database.
	mostScanned   = 50_000
	longestSearch = 1000
	lastSequence  = 1 << 62
)

// ListRolloutLog implements the gRPC service.
func (s Service) ListRolloutLog(
	ctx context.Context, request *apiv1.ListRolloutLogRequest,
) (*apiv1.ListRolloutLogResponse, error) {
	read := request.GetRead()
	if read.GetFollow() {
		return nil, invalid(errors.New("a page cannot follow a log; ask for the next, or call ReadRolloutLog"))
	}
	// In this order, the log is whole if the rollout has ended.
	r, err := load(ctx, s.store.Reader, read.GetId())
	if err != nil {
		return nil, err
	}
	last, err := lastEntry(ctx, s.store.Reader, read.GetId())
	if err != nil {
		return nil, err
	}
	page := &apiv1.ListRolloutLogResponse{Before: uint64(last) + 1, Length: uint64(last), Ended: r.ended()}
	if before := request.GetBefore(); before != 0 {
		page.Before = min(page.GetBefore(), before)
	}
	page.After = min(read.GetAfter(), page.GetBefore()-1)
	return page, s.fillPage(ctx, page, read, store.PageSize(request.GetPageSize()), request.GetBackward())
}

// fillPage reads the wanted entries between a page's bounds, from one end. If it stops early, it moves the other bound.
func (s Service) fillPage(
	ctx context.Context, page *apiv1.ListRolloutLogResponse, read *apiv1.ReadRolloutLogRequest, most int, backward bool,
) error {
	if len(read.GetSearch()) > longestSearch {
		return invalid(errors.New("a search has at most 1,000 characters"))
	}
	order, far := "ASC", &page.Before
	if backward {
		order, far = "DESC", &page.After
		page.After = max(page.GetAfter(), page.GetBefore()-min(page.GetBefore(), mostScanned+1))
		defer func() { slices.Reverse(page.GetEntries()) }()
	} else {
		page.Before = min(page.GetBefore(), page.GetAfter()+mostScanned+1)
	}
	pattern, changes := "", ""
	if read.GetSearch() != "" {
		pattern = "%" + strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`).
			Replace(clip(read.GetSearch(), longestSearch)) +
			"%"
	}
	if read.GetChanges() {
		changes = "%" + changedStatus + "%"
	}
	rows, err := s.store.Reader.QueryContext(
		ctx,
		`
		SELECT sequence, at, wave, host, task, as_text, as_json, packed_json FROM rollout_log
		WHERE rollout_id = $1 AND sequence > $2 AND sequence < $3 AND $4 IN ('', host) AND $5 IN ('', task)
			AND ($6 = '' OR lower(as_text) LIKE lower($6) ESCAPE '\') AND ($7 = '' OR as_json LIKE $7)
		ORDER BY sequence `+order+` LIMIT $8`,
		read.GetId(),
		int64(page.GetAfter()),
		int64(page.GetBefore()),
		read.GetHost(),
		read.GetTask(),
		pattern,
		changes,
		most,
	)
	if err != nil {
		return err
	}
	defer rows.Close()
	for size := 0; rows.Next(); {
		var e apiv1.RolloutLogEntry
		var at store.Time
		var packed []byte
		if err := rows.Scan(&e.Sequence, &at, &e.Wave, &e.Host, &e.Task, &e.Text, &e.Json, &packed); err != nil {
			return err
		}
		e.Json, err = unpackJSON(e.GetText(), e.GetJson(), packed)
		if err != nil {
			return err
		}
		e.Time, page.Entries = at.Proto(), append(page.Entries, &e)
		size += len(e.GetText()) + len(e.GetJson()) + len(e.GetHost()) + len(e.GetTask())
		if size > logPageBytes || len(page.GetEntries()) == most {
			*far = e.GetSequence() + 1
			if backward {
				*far = e.GetSequence() - 1
			}
			break
		}
	}
	return rows.Err()
}
