package rollout

import (
	"context"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/logfilter"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	// mostScanned bounds the entries that one page looks through, and so how long it holds the database.
	mostScanned    = 50_000
	mostCandidates = 5000
	mostTasks      = 5000
	longestSearch  = 1000
	lastSequence   = 1 << 62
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
	if request.GetWithTasks() {
		page.Tasks, err = store.Select(ctx, s.store.Reader, store.ScanValue[string], `
			SELECT task FROM rollout_log WHERE rollout_id = $1 AND task <> ''
			GROUP BY task ORDER BY min(sequence) LIMIT $2`, read.GetId(), mostTasks)
		if err != nil {
			return nil, err
		}
	}
	return page, s.fillPage(ctx, page, read, store.PageSize(request.GetPageSize()), request.GetBackward())
}

// logFilters are those of one request.
type logFilters struct{ host, task, search logfilter.Filter }

func filtersOf(read *apiv1.ReadRolloutLogRequest) (logFilters, error) {
	for _, typed := range []string{read.GetHost(), read.GetTask(), read.GetSearch()} {
		if utf8.RuneCountInString(typed) > longestSearch {
			return logFilters{}, invalid(errors.New("a search, a host or a task has at most 1,000 characters"))
		}
	}
	return logFilters{
		host:   logfilter.Host(read.GetHost()),
		task:   logfilter.Task(read.GetTask()),
		search: logfilter.Search(read.GetSearch()),
	}, nil
}

func (f logFilters) pass(e *apiv1.RolloutLogEntry) bool {
	return f.host.Matches(e.GetHost()) && f.task.Matches(e.GetTask()) && f.search.Matches(e.GetText())
}

// fillPage reads the wanted entries between a page's bounds, from one end. If it stops early, it moves the other bound.
func (s Service) fillPage(
	ctx context.Context, page *apiv1.ListRolloutLogResponse, read *apiv1.ReadRolloutLogRequest, most int, backward bool,
) error {
	filters, err := filtersOf(read)
	if err != nil {
		return err
	}
	order, far := "ASC", &page.Before
	if backward {
		order, far = "DESC", &page.After
		page.After = max(page.GetAfter(), page.GetBefore()-min(page.GetBefore(), mostScanned+1))
		defer func() { slices.Reverse(page.GetEntries()) }()
	} else {
		page.Before = min(page.GetBefore(), page.GetAfter()+mostScanned+1)
	}
	changes := ""
	if read.GetChanges() {
		changes = "%" + changedStatus + "%"
	}
	// The database also returns some rows that the filters then drop.
	candidates := most
	if filters != (logFilters{}) {
		candidates = mostCandidates
	}
	rows, err := s.store.Reader.QueryContext(ctx, `
		SELECT sequence, at, wave, host, task, as_text, as_json, packed_json FROM rollout_log
		WHERE rollout_id = $1 AND sequence > $2 AND sequence < $3
			AND ($4 = '' OR lower(host) LIKE $4 ESCAPE '\') AND ($5 = '' OR lower(task) LIKE $5 ESCAPE '\')
			AND ($6 = '' OR lower(as_text) LIKE $6 ESCAPE '\') AND ($7 = '' OR as_json LIKE $7)
		ORDER BY sequence `+order+` LIMIT $8`,
		read.GetId(), int64(page.GetAfter()), int64(page.GetBefore()),
		filters.host.Like(), filters.task.Like(), filters.search.Like(), changes, candidates)
	if err != nil {
		return err
	}
	defer rows.Close()
	for size := 0; rows.Next(); {
		e := &apiv1.RolloutLogEntry{}
		var at store.Time
		var packed []byte
		if err := rows.Scan(&e.Sequence, &at, &e.Wave, &e.Host, &e.Task, &e.Text, &e.Json, &packed); err != nil {
			return err
		}
		if filters.pass(e) {
			e.Json, err = unpackJSON(e.GetText(), e.GetJson(), packed)
			if err != nil {
				return err
			}
			e.Time = at.Proto()
			page.Entries = append(page.Entries, e)
			size += len(e.GetText()) + len(e.GetJson()) + len(e.GetHost()) + len(e.GetTask())
		}
		candidates--
		if size > logPageBytes || len(page.GetEntries()) == most || candidates == 0 {
			*far = e.GetSequence() + 1
			if backward {
				*far = e.GetSequence() - 1
			}
			break
		}
	}
	return rows.Err()
}
