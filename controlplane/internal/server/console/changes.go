package console

import (
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	changeRows = 100
	// A change names its first hosts, and folds the others. One with very many has a page of its own for them.
	hostsNamed, hostsFolded = 5, 200
)

// change is what a task did alike on some hosts.
type change struct {
	Event   string   `json:"event"`
	Task    string   `json:"task"`
	Item    string   `json:"item"`
	Changes []string `json:"changes"`
	Diffs   []string `json:"diffs"`
	// number is its place among all that the filters let through.
	number int
	hosts  []string
	has    map[string]bool
}

// changeList groups the changes of a whole log, and keeps only those of one page.
type changeList struct {
	window
	numbers map[[sha256.Size]byte]int
	shown   []*change
	// looping has the task whose item each host reported last.
	looping map[string]string
}

func newChangeList(from, size int) *changeList {
	return &changeList{
		window:  window{from: from, to: from, size: size},
		numbers: map[[sha256.Size]byte]int{},
		looping: map[string]string{},
	}
}

// endsLoop reports whether a result only sums up the items before it.
func (l *changeList) endsLoop(host string, c *change) bool {
	if c.Event == "item" {
		l.looping[host] = c.Task
		return false
	}
	task, inLoop := l.looping[host]
	delete(l.looping, host)
	return inLoop && task == c.Task && len(c.Changes)+len(c.Diffs) == 0
}

func (l *changeList) add(entry *apiv1.RolloutLogEntry) {
	c := &change{}
	if json.Unmarshal([]byte(entry.GetJson()), c) != nil || l.endsLoop(entry.GetHost(), c) {
		return
	}
	key := sha256.Sum256([]byte(strings.Join(slices.Concat([]string{c.Task, c.Item}, c.Changes, c.Diffs), "\x00")))
	number, known := l.numbers[key]
	if !known {
		number = l.total
		l.numbers[key] = number
		l.total++
	}
	if number < l.from || number >= l.from+l.size {
		return
	}
	if !known {
		c.number = number
		c.has = map[string]bool{}
		l.shown = append(l.shown, c)
		l.to++
	}
	c = l.shown[number-l.from]
	if !c.has[entry.GetHost()] {
		c.has[entry.GetHost()] = true
		c.hosts = append(c.hosts, entry.GetHost())
	}
}

// listChanges reads the whole log, since the hosts of one change are spread over all waves.
func (v *visit) listChanges() error {
	r, err := v.watch()
	if err != nil {
		return err
	}
	changes := newChangeList(int(v.number("from")), changeRows)
	if v.query.Has("only") {
		changes = newChangeList(int(v.number("only")), 1)
	}
	request := &apiv1.ListRolloutLogRequest{Read: v.logFilter()}
	request.Read.After = 0
	request.Read.Changes = true
	for more := true; more; {
		page, err := v.rollouts.ListRolloutLog(v.ctx, request)
		if err != nil {
			return err
		}
		for _, entry := range page.GetEntries() {
			changes.add(entry)
		}
		if request.GetBefore() == 0 { // A log that is still growing must not keep the page waiting.
			request.Before = page.GetLength() + 1
		}
		request.Read.After = page.GetBefore() - 1
		more = page.GetBefore() < request.GetBefore()
	}
	for _, c := range changes.shown {
		slices.Sort(c.hosts)
	}
	return v.render(changesPage(v, r, changes))
}

// noChanges heads a list that is empty. A why-run that did not get through knows of no changes, and yet there may be.
func (r watched) noChanges() string {
	switch {
	case !r.GetPredicted():
		return "Nothing has changed"
	case !ended(r.Rollout):
		return "No change has been found so far"
	case r.GetState() != apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED:
		return "The why-run did not get through, so what would change is not known"
	case r.hostsLeft:
		return "Nothing would change on the hosts that it checked"
	}
	return "Nothing would change"
}
