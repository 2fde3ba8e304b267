package inventory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

const (
	maxScriptErrors = 64 << 10
	// scriptLinger is how long a script's children may keep its output open after it has ended.
	scriptLinger = 2 * time.Second
)

type scriptReader struct {
	reader
	program string
	pos     source.Pos
	listed  hostSet
}

// readScript runs a program that answers --list and --host NAME in JSON.
func (r reader) readScript(ctx context.Context, path, program string) error {
	s := scriptReader{reader: r, program: program, pos: source.Pos{File: &source.File{Path: path}}}
	if err := s.read(ctx); err != nil {
		return source.At(s.pos, err)
	}
	return nil
}

func (s *scriptReader) read(ctx context.Context) error {
	listing, err := s.run(ctx, "--list")
	if err != nil {
		return err
	}
	for name, definition := range listing.All() {
		if name == "_meta" {
			continue
		}
		if err := s.readGroup(name, definition); err != nil {
			return err
		}
	}
	meta := listing.Map("_meta")
	for _, h := range s.listed.order {
		vars := meta.Map("hostvars").Map(h.Name)
		if !meta.Has("hostvars") {
			vars, err = s.run(ctx, "--host", h.Name)
			if err != nil {
				return err
			}
		}
		for name, v := range vars.All() {
			vars.Set(name, s.trust(v, s.pos))
		}
		h.setVars(vars)
	}
	return nil
}

func (s *scriptReader) readGroup(name string, definition value.Value) error {
	if name == "" {
		return errNamelessGroup
	}
	fields, isMap := definition.(*value.Map)
	if !isMap {
		fields = value.NewMap(1).Set("hosts", definition)
	} else if fields.Len() > 0 && !slices.ContainsFunc(groupKeys, fields.Has) {
		return fmt.Errorf("the script's group %q has none of hosts, vars and children", name)
	}
	hosts, hostsOK := namesIn(fields, "hosts")
	children, childrenOK := namesIn(fields, "children")
	vars, _ := fields.Get("vars")
	if !hostsOK || !childrenOK || value.Truthy(vars) && vars.Kind() != value.KindMap {
		return fmt.Errorf("the script's group %q must have lists of names as hosts and children, and a map as vars",
			name)
	}

	g := s.group(name)
	for _, host := range hosts {
		h, err := s.host(address{name: host}, s.origin)
		if err != nil {
			return err
		}
		g.addHost(h)
		s.listed.add(h)
	}
	for key, v := range fields.Map("vars").All() {
		if key != priorityVar {
			v = s.trust(v, s.pos)
		}
		if err := g.setVar(key, v); err != nil {
			return err
		}
	}
	for _, child := range children {
		if _, err := g.addChild(s.group(child)); err != nil {
			return err
		}
	}
	return nil
}

func namesIn(fields *value.Map, key string) (names []string, ok bool) {
	v, _ := fields.Get(key)
	list, ok := v.(value.List)
	for _, item := range list {
		name, _ := item.(value.Text)
		if name == "" {
			return nil, false
		}
		names = append(names, string(name))
	}
	return names, ok || value.IsNull(v)
}

// output returns what the script prints.
func (s *scriptReader) output(ctx context.Context, args []string) ([]byte, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stdout := cappedBuffer{limit: source.MaxFileSize, overflow: func() {
		stop(fmt.Errorf("the inventory script printed more than the limit of %d MiB", source.MaxFileSize>>20))
	}}
	stderr := cappedBuffer{limit: maxScriptErrors, overflow: func() {}}
	command := exec.CommandContext(ctx, s.program, args...)
	command.Stdout = &stdout
	command.Stderr = &stderr
	command.WaitDelay = scriptLinger
	err := command.Run()

	asked := strings.Join(args, " ")
	complaint := strings.TrimSpace(string(stderr.data))
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, fs.ErrNotExist):
		return nil, source.Errorf(s.pos, "the interpreter of the inventory script does not exist").
			WithHint("check its first line, and that the line does not end in CRLF")
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, &source.Error{
			Message: fmt.Sprintf("the inventory script ended with %v on %s", err, asked),
			Hint:    complaint,
			Cause:   err,
		}
	case complaint != "":
		s.loader.Warn(s.pos.String() + ": " + complaint)
	}
	return stdout.data, nil
}

func (s *scriptReader) run(ctx context.Context, args ...string) (*value.Map, error) {
	asked := strings.Join(args, " ")
	printed, err := s.loader.RunScript(s.program+" "+asked, func() ([]byte, error) { return s.output(ctx, args) })
	if err != nil {
		return nil, err
	}
	output, err := source.NewFile(s.pos.File.Path, printed)
	if err != nil || args[0] == "--host" && len(bytes.TrimSpace(printed)) == 0 {
		return nil, err
	}
	parsed, err := value.ParseJSON([]byte(output.Text))
	if answer, ok := parsed.(*value.Map); ok && err == nil {
		return answer, nil
	}
	problem := source.Errorf(s.pos, "the inventory script did not print a JSON object for %s", asked)
	if err != nil {
		problem.Hint = err.Error()
	}
	return nil, problem
}

// cappedBuffer keeps the whole writes that fit in limit bytes.
type cappedBuffer struct {
	data     []byte
	limit    int
	overflow func()
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > b.limit {
		b.limit = 0
		b.overflow()
	} else {
		b.data = append(b.data, p...)
	}
	return len(p), nil
}
