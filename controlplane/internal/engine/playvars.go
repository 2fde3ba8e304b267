package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/jinja"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/proto/value"
)

// prompt asks the questions of vars_prompt that -e has not answered.
func (b *batch) prompt(ctx context.Context) error {
	b.answers = &value.Map{}
	for _, prompt := range b.play.Prompts {
		t := b.playTurn(ctx)
		if b.Compiler.Extra.Has(prompt.Name) {
			if given, err := t.context().Variable(prompt.Name); err == nil && prompt.Private {
				value.EachScalar(given, b.Secrets.Add)
			}
			continue
		}
		answer, err := t.askVariable(prompt)
		if err != nil {
			return err
		}
		b.answers.Set(prompt.Name, answer)
	}
	return nil
}

func (t *turn) askVariable(prompt playbook.Prompt) (value.Value, error) {
	question, err := t.text(prompt.Prompt)
	if err != nil {
		return nil, err
	}
	answer, err := t.resolve(prompt.Default)
	if err != nil {
		return nil, err
	}
	if question == "" {
		question = "input for " + prompt.Name
	}
	if prompt.Default != nil && !prompt.Private {
		question += " [" + value.String(answer) + "]"
	}
	typed, answered, err := t.askUntilConfirmed(question+": ", prompt)
	switch {
	case err != nil:
		return nil, err
	case !answered && prompt.Default == nil:
		return nil, fmt.Errorf("there is no terminal to ask for %s; pass it with -e, or give the prompt a default", prompt.Name)
	case !answered:
		t.say(event.Warning, "there is no terminal to ask for %s, so its default is used", prompt.Name)
	case typed != "" || prompt.Default == nil:
		answer = value.Text(typed)
	}
	if prompt.Private {
		value.EachScalar(answer, t.Secrets.Add)
	}
	if prompt.Encrypt == "" {
		return answer, nil
	}
	operands := value.NewMap(4).Set("answer", answer).Set("scheme", value.Text(prompt.Encrypt)).Set("salt", orNull(prompt.Salt)).Set("size", orNull(prompt.SaltSize))
	return t.with(operands).Eval(jinja.NewExpr("answer | password_hash(scheme, salt=salt, salt_size=size)", t.play.Pos))
}

func orNull(v value.Value) value.Value {
	if v == nil {
		return value.Null{}
	}
	return v
}

func (t *turn) askUntilConfirmed(question string, prompt playbook.Prompt) (string, bool, error) {
	for {
		answer, answered, err := t.Ask(t.ctx, question, prompt.Private)
		if err != nil || !answered || !prompt.Confirm {
			return answer, answered, err
		}
		again, _, err := t.Ask(t.ctx, "confirm "+question, prompt.Private)
		if err != nil || again == answer {
			return answer, true, err
		}
		t.say(event.Warning, "the two answers differ")
	}
}

// readVarsFiles reads the vars files whose names are templates. One that needs
// a variable that is still undefined, a fact for instance, waits for a later task.
func (b *batch) readVarsFiles(j *job, m *member) {
	if m.varsFilesSettled {
		return
	}
	if !slices.ContainsFunc(b.play.VarsFiles, func(file playbook.VarsFile) bool { return file.Names != nil }) {
		m.varsFilesSettled = true
		return
	}
	m.varsFiles = make([]*value.Map, len(b.play.VarsFiles))
	settled := true
	for i, file := range b.play.VarsFiles {
		if m.varsFiles[i] = file.Vars; file.Names == nil {
			continue
		}
		o := b.settle(j.frame.ctx, j.id(m, fmt.Sprintf(":vars%d", i)), func() *Outcome { return b.newTurn(j, m).findVarsFile(file) })
		if m.varsFiles[i] = nil; o == nil || o.Items == nil {
			settled = false
			continue
		}
		variables, err := b.Compiler.Files.VarsAt(value.String(o.Items[0]), b.Compiler.Rule)
		if m.varsFiles[i] = variables; err != nil {
			b.abort(source.At(file.Pos, err))
		}
	}
	m.varsFilesSettled = settled
}

func (t *turn) findVarsFile(file playbook.VarsFile) *Outcome {
	var err error
	for _, alternative := range file.Names {
		var name value.Value
		if name, err = t.context().Resolve(alternative); errors.Is(err, jinja.ErrUndefined) {
			return &Outcome{Status: event.Skipped}
		} else if err != nil {
			break
		}
		var path string
		if path, err = playbook.FindVarsFile(t.play.Dir, value.List{name}); err == nil {
			return &Outcome{Items: value.List{value.Text(path)}}
		}
	}
	t.abort(source.At(file.Pos, err))
	return nil
}
