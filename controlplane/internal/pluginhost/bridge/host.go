package bridge

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

// The most jobs of a kind that run at once, each in a process of a few megabytes.
const (
	mostActions = 200
	mostLookups = 64
)

// pythonHost is the way to the host of Python plugins, which starts with its first job.
type pythonHost struct {
	bridge *Bridge
	limits map[string]*semaphore.Weighted

	mu  sync.Mutex
	job pluginhost.PythonJob
	// scratch is Ansible's local_tmp.
	scratch string
}

func newPythonHost(b *Bridge) *pythonHost {
	// Filters compute, and seldom wait.
	quick := semaphore.NewWeighted(int64(max(4, runtime.NumCPU())))
	return &pythonHost{bridge: b, limits: map[string]*semaphore.Weighted{
		"action": semaphore.NewWeighted(mostActions), "lookup": semaphore.NewWeighted(mostLookups),
		filter: quick, test: quick, "cache": quick,
	}}
}

// insideJob marks the context of what a job has asked for. It must not wait for the job that waits for it.
type insideJob struct{}

func (h *pythonHost) run(
	ctx context.Context, c *conversation, kind, name string, details value.Value,
) (value.Value, error) {
	job, err := h.open()
	if err != nil {
		return nil, err
	}
	if limit := h.limits[kind]; limit != nil && ctx.Value(insideJob{}) == nil {
		if err := limit.Acquire(ctx, 1); err != nil {
			return nil, context.Cause(ctx)
		}
		defer limit.Release(1)
	}
	ctx = context.WithValue(ctx, insideJob{}, true)
	defer c.loan.Within(ctx)()
	dirs := make(value.List, 0)
	for _, dir := range h.bridge.plugins().dirs {
		dirs = append(dirs, encodeText(dir, false))
	}
	result, err := job(ctx, c, value.List{value.Text(kind), value.Text(name), dirs, details})
	if errors.Is(err, action.ErrCancelled) {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return result, err
}

func (h *pythonHost) open() (job pluginhost.PythonJob, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.job != nil {
		return h.job, nil
	}
	python := h.bridge.ansible().python
	if python == "" {
		return nil, errors.New("it is written in Python, and this machine has none; " + installHint)
	}
	h.scratch, err = os.MkdirTemp("", "muster-python-")
	if err != nil {
		return nil, err
	}
	h.job = h.bridge.options.Plugins.Python(python, h.settings())
	return h.job, nil
}

// settings have Ansible look where muster does. For all else it reads the same ansible.cfg and variables.
func (h *pythonHost) settings() []string {
	options := h.bridge.options
	settings := append([]string{}, options.Environment...)
	for kind, dirs := range options.Paths.ByKind() {
		if kind != "modules" && kind != "module_utils" && len(*dirs) > 0 {
			settings = append(settings, "ANSIBLE_"+strings.ToUpper(kind)+"_PLUGINS="+strings.Join(*dirs, ":"))
		}
	}
	if len(options.Paths.Library) > 0 {
		settings = append(settings, "ANSIBLE_LIBRARY="+strings.Join(options.Paths.Library, ":"))
	}
	if options.Settings.File != "" {
		settings = append(settings, "ANSIBLE_CONFIG="+options.Settings.File)
	}
	return append(settings,
		"ANSIBLE_COLLECTIONS_PATH="+strings.Join(h.bridge.collections, ":"),
		"ANSIBLE_LOCAL_TEMP="+h.scratch,
		// No mask reaches what Ansible would log.
		"ANSIBLE_LOG_PATH="+os.DevNull,
		"MUSTER_COMMAND_LINE="+string(value.JSONFormat{ASCII: true}.Append(nil, options.CommandLine)),
	)
}

func (h *pythonHost) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.scratch != "" {
		_ = os.RemoveAll(h.scratch) // The run's result stands, whatever is left.
	}
}
