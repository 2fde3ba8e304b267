package std

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	_ "modernc.org/sqlite" // The driver of the audit database.

	"github.com/musterfleet/muster/plugins/sdk"
)

type auditArgs struct {
	User     string   `arg:"audit_user" doc:"Who the change is recorded under. The default is the user who runs muster."`
	Database string   `arg:"audit_db" doc:"An SQLite file on the control plane. The default is audit.db in $MUSTER_STATE_DIR, $XDG_STATE_HOME/muster or ~/.local/state/muster."`
	Copy     *sdk.Map `arg:",rest" of:"copy"`
}

func copyWithAudit() sdk.Feature {
	return sdk.NewAction("copy_with_audit", new(auditor).copy, sdk.Resumable(), sdk.Doc{
		Summary: "Do what copy does, and record each real change in a database on the control plane.",
		Examples: `- name: Deliver the release's settings, on the record
  muster.std.copy_with_audit:
    src: app.conf
    dest: /etc/app/app.conf
    audit_user: release-bot
`,
		Returns: []sdk.Return{
			{Name: "dest", Type: "str", Doc: "The file on the node. Every other return value of copy is there too."},
			{Name: "checksum", Type: "str", Doc: "The SHA-1 of its content, as it is recorded."},
		},
	})
}

// auditor has its hosts take turns, so that none waits on SQLite's own lock.
type auditor struct{ turn sync.Mutex }

func (a *auditor) copy(ctx context.Context, task *sdk.Task, args auditArgs) (sdk.Result, error) {
	// A directory may fail to copy after some of its files have changed.
	result, copyErr := task.Run(ctx, "ansible.builtin.copy", sdk.ArgsOf(args.Copy))
	if !result.Changed || task.CheckMode() {
		return result, copyErr
	}
	dest := cmp.Or(result.Text("dest"), args.Copy.Text("dest"))
	// Deferred, because an interrupt must not part a change from its record.
	task.Defer(func(ctx context.Context) error {
		err := a.record(ctx, args.Database, cmp.Or(args.User, operator()), task.Host(), dest, result.Text("checksum"),
			task.ID())
		if err != nil {
			return fmt.Errorf("%s did change, but its audit record could not be written: %w", dest, err)
		}
		return nil
	})
	return result, copyErr
}

func operator() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return strconv.Itoa(os.Getuid())
}

// The task's id keeps a resumed run from recording one change twice.
const (
	createAudit = `CREATE TABLE IF NOT EXISTS audit (
	time TEXT NOT NULL, user TEXT NOT NULL, host TEXT NOT NULL, dest TEXT NOT NULL, checksum TEXT NOT NULL,
	task TEXT NOT NULL, UNIQUE (task, host, dest))`
	insertAudit = `INSERT INTO audit (time, user, host, dest, checksum, task) VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`
)

func (a *auditor) record(ctx context.Context, path, user, host, dest, checksum, taskID string) error {
	now := time.Now().UTC().Format(time.RFC3339)
	path, err := auditPath(path)
	if err != nil {
		return err
	}
	a.turn.Lock()
	defer a.turn.Unlock()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// The timeout is for other runs that share the file.
	db, err := sql.Open("sqlite",
		(&url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(30000)"}).String())
	if err != nil {
		return err
	}
	if _, err = db.ExecContext(ctx, createAudit); err == nil {
		_, err = db.ExecContext(ctx, insertAudit, now, user, host, dest, checksum, taskID)
	}
	if err = errors.Join(err, db.Close()); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func auditPath(path string) (string, error) {
	switch own, shared := os.Getenv("MUSTER_STATE_DIR"), os.Getenv("XDG_STATE_HOME"); {
	case path != "":
	case own != "":
		path = filepath.Join(own, "audit.db")
	case shared != "":
		path = filepath.Join(shared, "muster", "audit.db")
	default:
		path = "~/.local/state/muster/audit.db"
	}
	if below, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		return filepath.Join(home, below), err
	}
	return filepath.Abs(path)
}
