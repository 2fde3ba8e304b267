package pythonhost

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

//go:embed muster_host/*.py
var sources embed.FS

//go:embed bootstrap.py
var bootstrap string

// pool hands out Python processes.
type pool struct {
	interpreter string
	output      *os.File

	mu sync.Mutex
	// templates are keyed by what they have imported. The key of the first process is empty.
	templates map[string]*template
	idle      []*worker
}

// template is a process that only forks.
type template struct {
	// ready closes once worker or err is set.
	ready  chan struct{}
	worker *worker
	err    error
	// spare was forked ahead of need. It is guarded by the lock of the pool.
	spare *worker
}

func newPool(interpreter string, output *os.File) *pool {
	return &pool{interpreter: interpreter, output: output, templates: map[string]*template{}}
}

func isKept(kind string) bool { return kind == "filter" || kind == "test" || kind == "cache" }

func hasTemplate(kind string) bool { return kind == "action" || kind == "lookup" }

// take returns a process that is ready for a job. Plugin is the part of the job that names its plugin.
func (p *pool) take(ctx context.Context, kind string, plugin value.List) (*worker, error) {
	if isKept(kind) {
		if w := p.takeIdle(); w != nil {
			return w, nil
		}
	}
	if !hasTemplate(kind) {
		plugin = nil
	}
	w, err := p.forkOf(ctx, plugin)
	if errors.Is(err, errDied) { // The template may have died while it was idle.
		w, err = p.forkOf(ctx, plugin)
	}
	return w, err
}

func (p *pool) takeIdle() *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	w := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return w
}

// release takes back a process that has done its job.
func (p *pool) release(kind string, w *worker) {
	if !isKept(kind) {
		w.close()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, w)
}

// forkOf returns a fork of the template of a plugin, or with none, of the first process.
func (p *pool) forkOf(ctx context.Context, plugin value.List) (*worker, error) {
	key := ""
	if plugin != nil {
		key = value.Repr(plugin)
	}
	t := p.template(key, plugin)
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-t.ready:
	}
	w, err := p.takeSpare(t)
	if err == nil {
		err = w.awaitGreeting()
	}
	if err == nil {
		return w, nil
	}
	if w != nil {
		w.close()
	}
	p.forget(key, t)
	return nil, err
}

// takeSpare has the next process forked while this one works.
func (p *pool) takeSpare(t *template) (w *worker, err error) {
	if t.err != nil {
		return nil, t.err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	w = t.spare
	if w == nil {
		w, err = t.worker.fork()
	}
	t.spare, _ = t.worker.fork() // The next caller hears why it failed.
	return w, err
}

func (p *pool) forget(key string, t *template) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.templates[key] != t {
		return
	}
	delete(p.templates, key)
	for _, w := range []*worker{t.worker, t.spare} {
		if w != nil {
			w.close()
		}
	}
	t.spare = nil
}

func (p *pool) template(key string, plugin value.List) *template {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.templates[key]
	if t != nil {
		return t
	}
	t = &template{ready: make(chan struct{})}
	p.templates[key] = t
	go func() {
		defer close(t.ready)
		if plugin == nil {
			t.worker, t.err = p.startPython()
		} else {
			t.worker, t.err = p.importPlugin(plugin)
		}
	}()
	return t
}

func (p *pool) importPlugin(plugin value.List) (*worker, error) {
	w, err := p.forkOf(context.Background(), nil)
	if err != nil {
		return nil, err
	}
	_ = w.send(append(slices.Clone(plugin), value.Text("import"))) // Reading tells why it failed.
	_, err = w.expectDone()
	return w, err
}

func (p *pool) startPython() (*worker, error) {
	w, theirs, err := newWorker()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(p.interpreter, "-B", "-c", bootstrap)
	cmd.Env = slices.DeleteFunc(os.Environ(), isHandshakeVariable)
	cmd.Env = append(cmd.Env, "PYTHONUTF8=1", "OBJC_DISABLE_INITIALIZE_FORK_SAFETY=YES")
	cmd.Stdout = p.output
	cmd.Stderr = p.output
	cmd.ExtraFiles = []*os.File{theirs}
	err = errors.Join(cmd.Start(), theirs.Close())
	if err != nil {
		return w, fmt.Errorf("%s could not be started: %w", p.interpreter, err)
	}
	go func() { _ = cmd.Wait() }() // Its socket tells of its end.
	_ = w.send(hostSources())      // Reading tells why it failed.
	return w, w.awaitGreeting()
}

func isHandshakeVariable(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	return slices.Contains([]string{
		action.CookieName, "PLUGIN_CLIENT_CERT", "PLUGIN_MIN_PORT", "PLUGIN_MAX_PORT", "PLUGIN_PROTOCOL_VERSIONS",
		"PLUGIN_UNIX_SOCKET_DIR",
	}, name)
}

// hostSources maps the paths of the Python package to their text.
func hostSources() *value.Map {
	texts := &value.Map{}
	paths, _ := fs.Glob(sources, "muster_host/*.py") // They are embedded.
	for _, path := range paths {
		text, _ := sources.ReadFile(path)
		texts.Set(path, value.Text(text))
	}
	return texts
}
