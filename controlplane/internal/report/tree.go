package report

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// Tree writes each host's result as JSON, to a file of the host's name.
type Tree struct {
	Dir string

	err error
}

// Emit implements [event.Sink].
func (t *Tree) Emit(e event.Event) {
	r, isResult := e.(*event.Result)
	if !isResult || r.Step || r.Status == event.Skipped {
		return
	}
	values, _ := r.Values.Get().(*value.Map)
	// A host's name must not lead out of the directory.
	name := strings.ReplaceAll(r.Host.String(), "/", "_")
	data := value.JSONFormat{SortKeys: true}.Append(nil, values.Clone())
	err := os.WriteFile(filepath.Join(t.Dir, name), data, 0o666)
	t.err = cmp.Or(t.err, err)
}

// Err returns the first error in writing.
func (t *Tree) Err() error { return t.err }
