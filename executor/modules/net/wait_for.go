package net

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/resolver"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/pyregex"
)

// mostSearched is how much of the end of a file, or of a server's greeting, is searched.
const mostSearched = 64 << 20

type waitArgs struct {
	Host           string   `arg:"host" default:"127.0.0.1" doc:"The host of the port."`
	Port           int      `arg:"port" exclusive:"subject" doc:"The TCP port to wait for."`
	Path           string   `arg:"path,path" exclusive:"subject" doc:"The file to wait for."`
	State          string   `arg:"state" default:"started" choices:"absent,drained,present,started,stopped" doc:"started and present wait for it to be there, stopped and absent for it to go, and drained for a port's connections to end."`
	SearchRegex    string   `arg:"search_regex" doc:"A Python regular expression that the last 64 MiB of the file, or what the port sends, must match."`
	Delay          int      `arg:"delay" default:"0" doc:"Seconds to wait before the first look."`
	Sleep          int      `arg:"sleep" default:"1" doc:"Seconds between looks."`
	Timeout        int      `arg:"timeout" default:"300" doc:"Seconds after which to give up. Without a port or a path, how long to sleep."`
	ConnectTimeout int      `arg:"connect_timeout" default:"5" doc:"Seconds that one attempt to connect may take."`
	ActiveStates   []string `arg:"active_connection_states" default:"ESTABLISHED,FIN_WAIT1,FIN_WAIT2,SYN_RECV,SYN_SENT,TIME_WAIT" choices:"ESTABLISHED,SYN_SENT,SYN_RECV,FIN_WAIT1,FIN_WAIT2,TIME_WAIT,CLOSE,CLOSE_WAIT,LAST_ACK,LISTEN,CLOSING" doc:"The TCP states in which a connection has not drained."`
	ExcludeHosts   []string `arg:"exclude_hosts" doc:"Hosts whose connections need not drain."`
	Message        string   `arg:"msg" doc:"What to say on giving up."`
}

// WaitFor returns the wait_for module.
func WaitFor() module.Module {
	return module.New("wait_for", planWait).Documented(module.Doc{
		Summary:  "Wait for a port, a file or a time, as seen from the node. Check mode skips it.",
		Examples: "- wait_for: {port: 5432, timeout: 60}\n- wait_for: {path: /var/log/app.log, search_regex: ready}\n",
		Returns: []module.Return{
			{Name: "elapsed", Type: value.TypeInt, Doc: "The seconds that it took."},
			{Name: "match_groups", Type: value.TypeList, Doc: "The groups of search_regex."},
			{Name: "match_groupdict", Type: value.TypeMap, Doc: "Those of them that have names."},
		},
		ReadOnly: true,
	})
}

// waiting is one call of wait_for.
type waiting struct {
	waitArgs
	pattern *pyregex.Regexp
	match   *pyregex.Match
}

func planWait(ctx context.Context, node *module.Node, args waitArgs) (plan module.Plan, err error) {
	w := &waiting{waitArgs: args}
	switch {
	case args.Path != "" && (args.State == "stopped" || args.State == "drained"):
		return plan, fmt.Errorf("state=%s should only be used for checking a port in the wait_for module", args.State)
	case args.ExcludeHosts != nil && args.State != "drained":
		return plan, errors.New("exclude_hosts should only be with state=drained")
	case args.Port < 0 || args.Port > 65535 || args.Port == 0 && args.State == "drained":
		return plan, fmt.Errorf("port must be between 1 and 65535, not %d", args.Port)
	case args.SearchRegex != "":
		w.pattern, err = pyregex.Compile(args.SearchRegex, pyregex.Multiline)
		if err != nil {
			return plan, fmt.Errorf("search_regex: %w", err)
		}
	}
	if module.Predicting(node) {
		return module.Skip(node, "remote module (wait_for) does not support check mode"), nil
	}
	end, err := resolver.Begin(ctx, args.Host)
	if err != nil {
		return plan, err
	}
	defer end()
	began := time.Now()
	if err := sleep(ctx, seconds(args.Delay)); err != nil {
		return plan, err
	}
	if args.Port == 0 && args.Path == "" {
		err = sleep(ctx, seconds(args.Timeout))
	} else {
		err = w.poll(ctx, began.Add(seconds(args.Timeout)))
	}
	if errors.Is(err, errGaveUp) {
		return plan, failure(value.NewMap(1).Set("elapsed", elapsed(began)), "%s",
			cmp.Or(args.Message, w.timeoutMessage()))
	}
	return plan.Returning(w.report(ctx, node).Set("elapsed", elapsed(began))), err
}

var errGaveUp = errors.New("gave up")

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (w *waiting) leaving() bool { return w.State == "absent" || w.State == "stopped" }

func (w *waiting) poll(ctx context.Context, deadline time.Time) error {
	look := w.fileIsThere
	if w.State == "drained" {
		look = w.isDrained
	} else if w.Path == "" {
		look = w.portIsThere
	}
	for {
		// Even the last look needs a moment, or an open port would pass for a closed one.
		attempt, cancel := context.WithTimeout(ctx, max(time.Until(deadline), time.Second))
		there, err := look(attempt)
		cancel()
		if err != nil || ctx.Err() != nil || there != w.leaving() {
			return cmp.Or(context.Cause(ctx), err)
		}
		if time.Now().After(deadline) {
			return errGaveUp
		}
		if err := sleep(ctx, max(min(seconds(w.Sleep), time.Until(deadline)), 10*time.Millisecond)); err != nil {
			return err
		}
	}
}

func (w *waiting) fileIsThere(context.Context) (bool, error) {
	info, err := os.Stat(w.Path)
	switch {
	case os.IsNotExist(err) || errors.Is(err, syscall.ENOTDIR):
		return false, nil
	case err != nil || w.pattern == nil || w.leaving():
		return true, err
	}
	file, err := os.OpenFile(w.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false, nil // It may yet become readable.
	}
	defer file.Close()
	text, _ := io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-mostSearched), mostSearched))
	w.match, err = w.pattern.Search(string(text))
	return w.match != nil, err
}

func (w *waiting) portIsThere(ctx context.Context) (bool, error) {
	conn, err := (&net.Dialer{Timeout: seconds(w.ConnectTimeout)}).DialContext(ctx, "tcp",
		net.JoinHostPort(w.Host, strconv.Itoa(w.Port)))
	if err != nil {
		return false, nil // That is the answer.
	}
	defer conn.Close()
	if w.pattern == nil || w.leaving() {
		return true, nil
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var said []byte
	for buffer := make([]byte, 64<<10); len(said) < mostSearched; {
		n, ended := conn.Read(buffer)
		said = append(said, buffer[:n]...)
		w.match, err = w.pattern.Search(string(said))
		if w.match != nil || err != nil || ended != nil {
			break
		}
	}
	return w.match != nil, err
}

func (w *waiting) timeoutMessage() string {
	subject := cmp.Or(w.Path, fmt.Sprintf("%s:%d", w.Host, w.Port))
	switch {
	case w.State == "drained":
		subject += " to drain"
	case w.leaving() && w.Path != "":
		subject += " to be absent."
	case w.leaving():
		subject += " to stop."
	case w.pattern != nil:
		subject = "search string " + w.SearchRegex + " in " + subject
	case w.Path != "":
		subject = "file " + subject
	}
	return "Timeout when waiting for " + subject
}

var groupName = regexp.MustCompile(`\(\?P<(\w+)>`)

func (w *waiting) report(ctx context.Context, node *module.Node) *value.Map {
	groups := value.List{}
	named := &value.Map{}
	for i := 1; w.match != nil && i <= w.pattern.Groups(); i++ {
		if start, _ := w.match.Span(i); start < 0 {
			groups = append(groups, value.Null{})
		} else {
			groups = append(groups, value.Text(w.match.Group(i)))
		}
	}
	for _, found := range groupName.FindAllStringSubmatch(w.SearchRegex, -1) {
		if number := w.pattern.GroupNumber(found[1]); number > 0 && w.match != nil {
			named.Set(found[1], groups[number-1])
		}
	}
	values := value.NewMap(8).
		Set("state", value.Text(w.State)).
		Set("match_groups", groups).
		Set("match_groupdict", named)
	awaited := []value.Entry{
		{Key: value.Text("port"), Value: value.Int(w.Port)},
		{Key: value.Text("path"), Value: value.Text(w.Path)},
		{Key: value.Text("search_regex"), Value: value.Text(w.SearchRegex)},
	}
	for _, e := range awaited {
		values.Put(e.Key, e.Value)
		if !value.Truthy(e.Value) {
			values.Put(e.Key, value.Null{})
		}
	}
	return fsattr.Describe(ctx, node, w.Path, values)
}
