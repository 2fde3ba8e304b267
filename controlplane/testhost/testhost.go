// Package testhost lends sdktest the real engine: its renderer, its search for
// files and its core actions. It is not a stable API; use sdktest.
package testhost

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

const (
	playbookFile = ".sdktest.yml"
	playbookText = "- {hosts: all, gather_facts: false, connection: local, tasks: [{under_test: {}}]}\n"
)

// Task describes the one task of a run on this machine.
type Task struct {
	// Dir is the playbook's directory.
	Dir string
	// Host is the name in the inventory.
	Host        string
	Vars        *value.Map
	Check, Diff bool
	// Executor is the path of a muster-executor. Without one, no module can run.
	Executor string
	Secrets  *mask.Set
}

// Run calls work as the task's action.
func (t Task) Run(ctx context.Context, work func(action.Host, action.Invocation)) error {
	playbook := filepath.Join(t.Dir, playbookFile)
	if err := os.WriteFile(playbook, []byte(playbookText), 0o600); err != nil {
		return err
	}
	defer os.Remove(playbook)
	request := runner.Request{
		Playbooks:   []string{playbook},
		Inventories: []string{t.Host + ","},
		Secrets:     t.Secrets,
		Sink:        discard{},
	}
	request.Check = t.Check
	request.Diff = t.Diff
	modules, err := t.modules(ctx)
	if err != nil {
		return err
	}
	// The session must know the modules from its start, or it looks for them in the machine's Ansible.
	session, err := runner.Open(runner.Linked{Self: t.Executor, Modules: modules}, request)
	if err != nil {
		return err
	}
	defer session.Close()
	if err := session.LoadInventory(ctx); err != nil {
		return err
	}
	reached := false
	underTest := catalog.Entry{Name: "under_test", Plugin: "sdktest", Schema: &value.Schema{}, Action: &action.Action{
		Run: func(_ context.Context, host action.Host, invocation action.Invocation) (action.Result, error) {
			reached = true
			work(host, invocation)
			return action.Result{}, nil
		},
	}}
	session.Compiler.Catalog = catalog.New(modules, append(actions.All(), underTest), nil)
	session.Compiler.Extra = t.Vars
	plan, err := session.Compile()
	if err != nil {
		return err
	}
	if _, err = session.Engine().Run(ctx, plan); err == nil && !reached {
		err = errors.New("the run ended before its task; check the host's name and variables")
	}
	return err
}

// modules stands in for those of the executor, which checks their arguments itself.
func (t Task) modules(ctx context.Context) (modules []module.Module, _ error) {
	if t.Executor == "" {
		return []module.Module{module.New[openArgs]("setup", nil)}, nil // Every play names it.
	}
	session, err := runner.Open(runner.Linked{Self: t.Executor}, runner.Request{Secrets: t.Secrets, Sink: discard{}})
	if err != nil {
		return nil, err
	}
	defer session.Close()
	client, err := session.Streams().Open(ctx, transport.Target{Kind: transport.Local})
	if err != nil {
		return nil, err
	}
	defer client.Release()
	for _, name := range client.Greeting().GetModules() {
		if name == "command" || name == "shell" {
			modules = append(modules, module.New[commandArgs](name, nil))
		} else {
			modules = append(modules, module.New[openArgs](name, nil))
		}
	}
	return modules, nil
}

type openArgs struct {
	Rest *value.Map `arg:",rest"`
}

// commandArgs names what may be written in a command's bare text.
type commandArgs struct {
	openArgs
	Cmd        string `arg:"cmd,freeform"`
	Chdir      string `arg:"chdir"`
	Creates    string `arg:"creates"`
	Removes    string `arg:"removes"`
	Executable string `arg:"executable"`
	Stdin      string `arg:"stdin"`
}

type discard struct{}

func (discard) Emit(event.Event) {}
