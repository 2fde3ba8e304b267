package remote

import (
	"context"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/server/templates/manifest"
)

// ReadFileOrInput reads a file, or standard input for -.
func ReadFileOrInput(app *command.App, path string) (*source.File, error) {
	if path != "-" {
		return source.Read(path)
	}
	data, err := source.ReadAll("standard input", app.Stdin)
	if err != nil {
		return nil, err
	}
	return source.NewFile("standard input", data)
}

// ReadSecret takes a file, - for standard input, or nothing to ask.
func ReadSecret(ctx context.Context, app *command.App, name, path string) (secret string, err error) {
	if path == "" {
		secret, err = app.AskPassword(ctx, name+": ")
	} else {
		var file *source.File
		file, err = ReadFileOrInput(app, path)
		if err == nil {
			secret = manifest.SecretIn(file)
		}
	}
	app.Secrets.Add(secret)
	if err == nil && secret == "" {
		err = fmt.Errorf("%s is empty", name)
	}
	return secret, err
}

// NamedSecret reads NAME=@FILE, or asks for NAME.
func NamedSecret(ctx context.Context, app *command.App, argument string) (name, secret string, err error) {
	name, rest, hasValue := strings.Cut(argument, "=")
	path, isFile := strings.CutPrefix(rest, "@")
	if hasValue && !isFile {
		return "", "", command.Exit(command.ExitUsage,
			source.Errorf(source.Pos{}, "other users could see the value of %s in ps", name).
				WithHint(fmt.Sprintf("write %[1]s=@FILE, %[1]s=@- for standard input, or %[1]s alone to be asked",
					name)))

	}
	secret, err = ReadSecret(ctx, app, name, path)
	return name, secret, err
}

// SecretAnswerHelp describes the flag whose values SecretAnswers reads.
const SecretAnswerHelp = "answer a secret question: `NAME=@FILE`, NAME=@- for standard input, or NAME to be asked"

// SecretAnswers reads each argument as NamedSecret does.
func SecretAnswers(ctx context.Context, app *command.App, arguments []string) (map[string]string, error) {
	answers := map[string]string{}
	for _, argument := range arguments {
		name, secret, err := NamedSecret(ctx, app, argument)
		if err != nil {
			return nil, err
		}
		answers[name] = secret
	}
	return answers, nil
}
