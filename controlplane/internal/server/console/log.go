package console

import (
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/logfilter"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	// A page opens with few entries, and its script reads on in larger steps.
	firstEntries = 100
	logEntries   = 400
)

// logView is a page of a log. It is nil where only the rest of the web page is wanted.
type logView struct {
	*apiv1.ListRolloutLogResponse
	read *apiv1.ReadRolloutLogRequest
	// sought matches the search.
	sought logfilter.Filter
}

func (l *logView) filtered() bool { return l.read.GetHost()+l.read.GetTask()+l.read.GetSearch() != "" }

func (l *logView) link(path string, more ...string) string {
	return link(
		pathTo("rollouts", l.read.GetId(), path),
		append([]string{"host", l.read.GetHost(), "task", l.read.GetTask(), "q", l.read.GetSearch()}, more...)...)
}

func (v *visit) logFilter() *apiv1.ReadRolloutLogRequest {
	return &apiv1.ReadRolloutLogRequest{
		Id:     v.r.PathValue("id"),
		After:  v.number("after"),
		Host:   strings.TrimSpace(v.query.Get("host")),
		Task:   strings.TrimSpace(v.query.Get("task")),
		Search: strings.TrimSpace(v.query.Get("q")),
	}
}

// readLog takes the end of the log, unless the query says after which entry to begin.
func (v *visit) readLog(size uint32) (l *logView, err error) {
	l = &logView{read: v.logFilter()}
	l.ListRolloutLogResponse, err = v.rollouts.ListRolloutLog(v.ctx, &apiv1.ListRolloutLogRequest{
		Read: l.read, Backward: !v.query.Has("after"), Before: v.number("before"), PageSize: size,
	})
	if err == nil {
		l.sought = logfilter.Search(l.read.GetSearch())
	}
	return l, err
}

// firstLog leaves the log out of a refresh, since the script follows it by itself.
func (v *visit) firstLog() (*logView, error) {
	if v.fromScript() {
		return nil, nil
	}
	return v.readLog(firstEntries)
}

func (v *visit) showLog() error {
	r, err := v.watch()
	if err != nil {
		return err
	}
	if v.query.Has("suggest") {
		return v.suggest(r)
	}
	log, err := v.firstLog()
	if err != nil {
		return err
	}
	return v.render(logPage(v, r, log))
}

// suggest lists the hosts and tasks of the whole log. That takes a while, so the script asks once a filter is in use.
func (v *visit) suggest(r watched) error {
	hosts, err := v.hosts(r)
	if err != nil {
		return err
	}
	page, err := v.rollouts.ListRolloutLog(v.ctx, &apiv1.ListRolloutLogRequest{
		Read: &apiv1.ReadRolloutLogRequest{Id: r.GetId()}, PageSize: 1, WithTasks: true,
	})
	if err != nil {
		return err
	}
	return v.render(suggestions(hosts.names(), page.GetTasks()))
}

func (v *visit) logEntries() error {
	log, err := v.readLog(logEntries)
	if err != nil {
		return err
	}
	return v.render(entries(log))
}

func (v *visit) downloadLog() error {
	request := &apiv1.ListRolloutLogRequest{Read: v.logFilter()}
	for first := true; ; first = false {
		page, err := v.rollouts.ListRolloutLog(v.ctx, request)
		if err != nil && first {
			return err
		} else if err != nil {
			panic(http.ErrAbortHandler) // Or the browser would take a part for the whole.
		}
		if first {
			request.Before = page.GetLength() + 1
			v.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			v.w.Header().Set("Content-Disposition", `attachment; filename="`+request.GetRead().GetId()+`.log"`)
		}
		for _, entry := range page.GetEntries() {
			_, _ = io.WriteString(v.w, entry.GetText()) // A browser that has gone ends the context.
		}
		request.Read.After = page.GetBefore() - 1
		if page.GetBefore() >= request.GetBefore() {
			return nil
		}
	}
}

// passage is a run of lines that have one colour.
type passage struct {
	tone, text string
	// full is set if it has passageLines, for which the style sheet leaves room until it is in view.
	full bool
}

const passageLines = 100

var lineTones = [][2]string{
	{"TASK [", "title"}, {"PLAY ", "title"}, {"RUNNING HANDLER [", "title"}, {"ROLLOUT ", "title"},
	{"ok: ", "good"}, {"changed: ", "wait"}, {"fatal: ", "bad"}, {"failed: ", "bad"}, {"skipping: ", "idle"},
	{"gate waiting", "idle"}, {"gate pending", "idle"}, {"gate skipped", "idle"}, {"gate inconclusive", "wait"},
	{"gate passed", "good"}, {"gate ", "bad"}, {"[WARNING]", "wait"}, {"[ERROR]", "bad"},
	{"+++ ", "idle"}, {"--- ", "idle"}, {"@@ ", "busy"}, {"+", "added"}, {"-", "removed"},
}

func passages(text string) (all []passage) {
	var run strings.Builder
	tone, lines := "", 0
	flush := func() {
		if run.Len() > 0 {
			all = append(all, passage{tone, run.String(), lines == passageLines})
			run.Reset()
			lines = 0
		}
	}
	for line := range strings.Lines(strings.Trim(text, "\n")) {
		next := ""
		if i := slices.IndexFunc(lineTones, func(t [2]string) bool { return strings.HasPrefix(line, t[0]) }); i >= 0 {
			next = lineTones[i][1]
		}
		if next == "title" {
			line = strings.TrimRight(line, "* \n") + "\n"
		}
		if next != tone || lines == passageLines {
			flush()
		}
		tone, lines = next, lines+1
		run.WriteString(line)
	}
	flush()
	return all
}

// pieces splits text at what was searched for, which is every second piece.
func (l *logView) pieces(text string) (pieces []string) {
	done := 0
	for _, match := range l.sought.Find(text, 100) {
		pieces = append(pieces, text[done:match[0]], text[match[0]:match[1]])
		done = match[1]
	}
	return append(pieces, text[done:])
}

func (l *logView) distinct(of func(*apiv1.RolloutLogEntry) string) (names []string) {
	for _, entry := range l.GetEntries() {
		if name := of(entry); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
