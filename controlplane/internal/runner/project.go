package runner

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/value"
)

// sessionProject implements engine.Project on the files of a session.
type sessionProject struct {
	session  *Session
	compiler *playbook.Compiler
	files    *project.Files
}

func (p sessionProject) Remember(path string) (project.Version, error) { return p.files.Remember(path) }

func (p sessionProject) VarsOf(version project.Version) (*value.Map, error) {
	return p.files.VarsOf(version)
}

func (p sessionProject) Lookups(search project.SearchPath) jinja.Host {
	return p.session.lookups.At(search)
}

func (p sessionProject) LookupInPython(name string) bool { return p.session.lookups.InPython(name) }

func (sessionProject) FindFile(search project.SearchPath, subdirectory, name string) (string, error) {
	return search.Find(subdirectory, name)
}

func (p sessionProject) ReadFile(path string) ([]byte, error) { return p.files.Data(path) }

func (p sessionProject) MentionsAccessTimes() bool { return p.files.MentionsAccessTimes() }

func (p sessionProject) MentionsRegisterSecret() bool { return p.files.MentionsRegisterSecret() }

func (sessionProject) IsSpecial(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular()
}

func (p sessionProject) Digest(path string) (execstream.Binary, error) { return p.files.Digest(path) }

func (sessionProject) ReadRange(path string, offset int64, length int) ([]byte, error) {
	return project.ReadRange(path, offset, length)
}

func (p sessionProject) PrepareTemplate(
	c *jinja.Context, search project.SearchPath, name string, syntax jinja.Syntax, variables *value.Map,
) (*jinja.Context, *jinja.Template, error) {
	return p.files.Prepare(c, search, name, syntax, variables)
}

func (p sessionProject) FindEntry(name string, collections []string) (*catalog.Entry, error) {
	return p.compiler.Catalog.Find(name, collections)
}

func (p sessionProject) EntryNames() []string { return p.compiler.Catalog.Names() }

func (p sessionProject) NameAction(task *playbook.Task, name string) (*playbook.Task, error) {
	return p.compiler.Named(task, name)
}

func (p sessionProject) FindInclude(task *playbook.Task, args *value.Map) []project.Version {
	return p.compiler.FindInclude(task, args)
}

func (p sessionProject) LoadInclude(
	task *playbook.Task, args *value.Map, found []project.Version,
) (*playbook.Fragment, error) {
	return p.compiler.Load(task, args, found)
}

func (p sessionProject) FindVarsFile(playDir string, name value.Value) (versions []project.Version, err error) {
	path, err := playbook.FindVarsFile(playDir, value.List{name})
	if err != nil {
		return nil, err
	}
	files, err := project.VarsFiles(path)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		version, err := p.files.Remember(file)
		if err != nil {
			return nil, err
		}
		versions = append(versions, version)
	}
	return versions, nil
}

func (p sessionProject) VarsAt(path string) (*value.Map, error) {
	variables, err := p.files.VarsAt(path, p.compiler.Rule)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return cmp.Or(variables, &value.Map{}), err
}

func (p sessionProject) ReadPlaybookVars(dir string) error {
	return p.session.Inventory.UsePlaybookDir(dir)
}

func (p sessionProject) RefreshInventory(ctx context.Context) error {
	p.session.inventories.Fresh.Store(true)
	return p.session.Inventory.Refresh(ctx)
}

func (sessionProject) TempDir() (dir string, remove func(), err error) {
	dir, err = os.MkdirTemp("", "muster-")
	if err != nil {
		return "", nil, err
	}
	// The task's result stands, whatever is left.
	return dir, func() { _ = os.RemoveAll(dir) }, nil
}

func (p sessionProject) KeepFiles() error {
	if keep := p.session.request.KeepFiles; keep != nil {
		return keep()
	}
	return nil
}

// poolStreams implements [calls.Streams].
type poolStreams struct{ pool *transport.Pool }

func (s poolStreams) Open(ctx context.Context, target transport.Target) (calls.Stream, error) {
	return s.pool.Open(ctx, target)
}

func (s poolStreams) Reset(target transport.Target) { s.pool.Reset(target) }
