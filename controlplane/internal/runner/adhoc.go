package runner

import (
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// AdHoc is the one task of `muster exec`.
type AdHoc struct {
	Module string
	// Arguments are key=value words, free text, or a JSON object.
	Arguments string
	// Timeout, Background and Poll are the task's timeout, async and poll, in seconds.
	Timeout, Background, Poll int
}

// Playbook returns a playbook that runs the task on the hosts that match pattern.
func (a AdHoc) Playbook(pattern string) (*yaml.Node, error) {
	var args value.Value = value.Text(a.Arguments)
	parsed, err := value.ParseJSON([]byte(a.Arguments))
	if err == nil && strings.HasPrefix(strings.TrimSpace(a.Arguments), "{") {
		args = parsed
	}
	task := value.NewMap(4).Set(a.Module, args)
	if a.Timeout > 0 {
		task.Set("timeout", value.Int(a.Timeout))
	}
	if a.Background > 0 {
		task.Set("async", value.Int(a.Background)).Set("poll", value.Int(a.Poll))
	}
	play := value.NewMap(3).
		Set("hosts", value.Text(pattern)).
		Set("gather_facts", value.Bool(false)).
		Set("tasks", value.List{task})
	return yaml.Parse(&source.File{
		Path:         "the command line",
		Text:         string(value.JSONFormat{}.Append(nil, value.List{play})),
		Confidential: true,
	})
}
