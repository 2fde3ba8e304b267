package console

import (
	"encoding/json"
	"slices"
	"strings"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	changeEntries = 1000
	// mostChangePages bounds the wait for a log in which changes are few.
	mostChangePages = 8
)

// change is what a task did alike on some hosts.
type change struct {
	Task    string   `json:"task"`
	Item    string   `json:"item"`
	Changes []string `json:"changes"`
	Diffs   []string `json:"diffs"`
	hosts   []string
}

func (v *visit) listChanges() error {
	r, err := v.watch()
	if err != nil {
		return err
	}
	request := &apiv1.ListRolloutLogRequest{Read: v.logFilter(), PageSize: changeEntries}
	request.Read.Changes = true
	var found []*apiv1.RolloutLogEntry
	more := true
	for pages := 0; more && pages < mostChangePages && len(found) < changeEntries; pages++ {
		page, err := v.rollouts.ListRolloutLog(v.ctx, request)
		if err != nil {
			return err
		}
		found = append(found, page.GetEntries()...)
		request.Read.After = page.GetBefore() - 1
		more = page.GetBefore() <= page.GetLength()
	}
	return v.render(changesPage(v, r, groupChanges(found), more, request.GetRead().GetAfter()))
}

func groupChanges(entries []*apiv1.RolloutLogEntry) (all []*change) {
	alike := map[string]*change{}
	for _, entry := range entries {
		c := &change{}
		if json.Unmarshal([]byte(entry.GetJson()), c) != nil {
			continue
		}
		key := strings.Join(slices.Concat([]string{c.Task, c.Item}, c.Changes, c.Diffs), "\x00")
		if alike[key] == nil {
			alike[key] = c
			all = append(all, c)
		}
		alike[key].hosts = append(alike[key].hosts, entry.GetHost())
	}
	return all
}
