package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// askPrompts asks the questions of vars_prompt that -e has not answered.
func (p *playRun) askPrompts(ctx context.Context) error {
	p.answers = &value.Map{}
	for _, prompt := range p.play.Prompts {
		render := p.renderer(ctx)
		if p.run.engine.Extra.Has(prompt.Name) {
			if given, err := render.Context().Variable(prompt.Name); err == nil && prompt.Private {
				value.EachScalar(given, func(text string) { p.run.env.Secrets.AddNamed(prompt.Name, text) })
			}
			continue
		}
		answer, err := p.askVariable(ctx, render, prompt)
		if err != nil {
			return err
		}
		p.answers.Set(prompt.Name, answer)
	}
	return nil
}

func (p *playRun) askVariable(ctx context.Context, render *task.Renderer, prompt playbook.Prompt) (value.Value, error) {
	question, err := render.Text(prompt.Prompt)
	if err != nil {
		return nil, err
	}
	answer, err := render.Resolve(prompt.Default)
	if err != nil {
		return nil, err
	}
	if question == "" {
		question = "input for " + prompt.Name
	}
	if prompt.Default != nil && !prompt.Private {
		question += " [" + value.String(answer) + "]"
	}
	typed, answered, err := p.askUntilConfirmed(ctx, question+": ", prompt)
	switch {
	case err != nil:
		return nil, err
	case !answered && prompt.Default == nil:
		return nil, fmt.Errorf("there is no terminal to ask for %s; pass it with -e, or give the prompt a default",
			prompt.Name)
	case !answered:
		p.run.env.Say(event.Warning, "there is no terminal to ask for %s, so its default is used", prompt.Name)
	case typed != "" || prompt.Default == nil:
		answer = value.Text(typed)
	}
	if prompt.Private {
		value.EachScalar(answer, func(text string) { p.run.env.Secrets.AddNamed(prompt.Name, text) })
	}
	if prompt.Encrypt == "" {
		return answer, nil
	}
	operands := value.NewMap(4)
	operands.Set("answer", answer)
	operands.Set("scheme", value.Text(prompt.Encrypt))
	operands.Set("salt", orNull(prompt.Salt))
	operands.Set("size", orNull(prompt.SaltSize))
	return render.With(operands).
		Eval(jinja.NewExpr("answer | password_hash(scheme, salt=salt, salt_size=size)", p.play.Pos))
}

func orNull(v value.Value) value.Value {
	if v == nil {
		return value.Null{}
	}
	return v
}

func (p *playRun) askUntilConfirmed(
	ctx context.Context, question string, prompt playbook.Prompt,
) (string, bool, error) {
	for {
		answer, answered, err := p.run.operator.ask(ctx, question, prompt.Private)
		if err != nil || !answered || !prompt.Confirm {
			return answer, answered, err
		}
		again, _, err := p.run.operator.ask(ctx, "confirm "+question, prompt.Private)
		if err != nil || again == answer {
			return answer, true, err
		}
		p.run.env.Say(event.Warning, "the two answers differ")
	}
}

// rereadVarsFiles reads those with literal names again before each task, as Ansible does, since the one before may
// have rewritten them. One that has gone since keeps its variables.
func (p *playRun) rereadVarsFiles() {
	for i, file := range p.play.VarsFiles {
		if file.Path == "" {
			continue
		}
		variables, err := p.run.engine.Project.VarsAt(file.Path)
		if err != nil {
			p.run.abort(source.At(file.Pos, err))
		} else if variables != nil {
			p.literalVars[i].Store(variables)
		}
	}
}

// readVarsFiles reads the vars files whose names are templates. One that needs
// a variable that is still undefined, a fact for instance, waits for a later task.
func (ps *pass) readVarsFiles(j *taskRun, m *playHost) {
	if m.varsFilesSettled {
		return
	}
	files := ps.playRun.play.VarsFiles
	m.varsFilesSettled = true
	if !slices.ContainsFunc(files, func(file playbook.VarsFile) bool { return file.Names != nil }) {
		return
	}
	m.varsFiles = make([]*value.Map, len(files))
	for i, file := range files {
		m.varsFiles[i] = file.Vars
		if file.Names == nil {
			continue
		}
		id := ps.id(j, m, fmt.Sprintf(":vars%d", i))
		o := ps.run.outcomes.once(j.frame.ctx, id, func() *task.Outcome { return ps.findVarsFile(j, m, file) })
		if o == nil || o.Status == event.Skipped {
			m.varsFilesSettled = false
			continue
		}
		for _, version := range o.Sources {
			variables, err := ps.run.engine.Project.VarsOf(version)
			if err != nil {
				ps.run.abort(source.At(file.Pos, err))
			}
			m.varsFiles[i] = ps.run.engine.Rule.Combine(m.varsFiles[i], variables)
		}
	}
}

// reconsiderVarsFiles follows a change of facts, which the names may depend on. A custom resource keeps its caller's.
func (m *playHost) reconsiderVarsFiles() { m.varsFilesSettled = m.caller != nil }

func (ps *pass) findVarsFile(j *taskRun, m *playHost, file playbook.VarsFile) *task.Outcome {
	// As in Ansible, what tasks have set does not change a name. It can only complete one.
	byFacts := task.NewRenderer(j.frame.ctx, ps.run.env, ps.site(j, m), m.host.store.OnlyFacts(), nil).Context()
	var err error
	for _, alternative := range file.Names {
		var name value.Value
		name, err = byFacts.Resolve(alternative)
		if errors.Is(err, jinja.ErrUndefined) {
			name, err = ps.renderer(j, m, nil).Context().Resolve(alternative)
		}
		if errors.Is(err, jinja.ErrUndefined) {
			return &task.Outcome{Status: event.Skipped}
		}
		if err != nil {
			break
		}
		var found []project.Version
		found, err = ps.run.engine.Project.FindVarsFile(ps.playRun.play.Dir, name)
		if err == nil {
			return &task.Outcome{Sources: found}
		}
		if _, missing := errors.AsType[*project.NotFoundError](err); !missing {
			break
		}
	}
	ps.run.abort(source.At(file.Pos, err))
	return nil
}
