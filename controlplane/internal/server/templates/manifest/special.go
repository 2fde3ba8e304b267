package manifest

import (
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

// sections gives the key of a group under which each kind of variable stands.
var sections = map[string]string{
	templateinput.Text: "variables", templateinput.YAML: "variables", templateinput.Secret: "secrets",
	templateinput.Environment: "environment", templateinput.SecretEnvironment: "secret_environment",
}

// special returns the readers of the keys that are not simply fields.
func (r *Reader) special(into proto.Message) map[string]func(*yaml.Node) error {
	readers := map[string]func(*yaml.Node) error{}
	switch into := into.(type) {
	case *apiv1.Credential:
		readers["secret"] = func(node *yaml.Node) (err error) {
			into.Secret, err = r.secret(node)
			return err
		}
	case *apiv1.Project:
		readers["upload"] = func(node *yaml.Node) error {
			path, err := textOf(node, "upload")
			if err != nil {
				return err
			}
			into.Snapshot, err = r.Upload(path, node.Pos.File)
			if err != nil {
				return source.At(node.Pos, err)
			}
			return nil
		}
	case *apiv1.RolloutPolicy:
		readers["waves"] = func(node *yaml.Node) error {
			err := r.field(node, into.ProtoReflect(), into.ProtoReflect().Descriptor().Fields().ByTextName("waves"))
			if len(into.GetWaves()) == 1 {
				into.Waves = strings.Split(into.GetWaves()[0], ",")
			}
			return err
		}
	case *apiv1.VariableGroup:
		for _, kind := range []string{
			templateinput.Text, templateinput.Secret, templateinput.Environment, templateinput.SecretEnvironment,
		} {
			readers[sections[kind]] = func(node *yaml.Node) error {
				return eachPair(node, sections[kind], func(name string, node *yaml.Node) error {
					v := &apiv1.Variable{Name: name, Kind: kind}
					into.Variables = append(into.Variables, v)
					return r.variable(v, node)
				})
			}
		}
	}
	return readers
}

func (r *Reader) variable(v *apiv1.Variable, node *yaml.Node) (err error) {
	switch {
	case templateinput.IsSecret(v) && node.Get("from").IsText() && len(node.Pairs) == 1:
		v.From = node.Get("from").Text
	case templateinput.IsSecret(v):
		v.Value, err = r.secret(node)
	case node.Tagged():
		err = source.Errorf(node.Pos, "a group's variables take no !vault or !unsafe").
			WithHint("put it under `secrets`, whose values are never templates")
	case v.GetKind() == templateinput.Environment || node.IsText():
		v.Value, err = textOf(node, v.GetName())
	default:
		text := yaml.Format{Width: -1}.Emit(yaml.Decoder{}.Value(node))
		v.Kind = templateinput.YAML
		v.Value = strings.TrimSuffix(text, "...\n")
		if !strings.Contains(strings.TrimSpace(v.GetValue()), "\n") {
			v.Value = strings.TrimSpace(v.GetValue())
		}
	}
	return err
}

// secret fetches a value from where the file says that it is. Null leaves the stored one.
func (r *Reader) secret(node *yaml.Node) (secret string, err error) {
	variable := node.Get("env")
	path := node.Get("file")
	switch {
	case node.IsNull():
		return "", nil
	case len(node.Pairs) == 1 && variable.IsText():
		secret = os.Getenv(variable.Text)
	case len(node.Pairs) == 1 && path.IsText():
		file, err := source.Read(Beside(node.Pos.File, path.Text))
		if err != nil {
			return "", source.At(path.Pos, err)
		}
		secret = SecretIn(file)
	default:
		value.EachScalar(yaml.Decoder{}.Value(node), r.Secret)
		return "", source.Errorf(node.Pos, "a secret does not belong in this file").
			WithHint("write {env: NAME}, {file: PATH} or {from: REFERENCE}, or leave it empty to keep what the server has")
	}
	r.Secret(secret)
	if secret == "" {
		return "", source.Errorf(node.Pos, "there is nothing in %s", node.Pairs[0].Value.Text).
			WithHint("to keep what the server has, leave the secret empty")
	}
	return secret, nil
}

// SecretIn returns a file's text, without the line ending that an editor gives a single line.
func SecretIn(file *source.File) string {
	text := strings.ReplaceAll(file.Text, "\r\n", "\n")
	if line := strings.TrimRight(text, "\n"); !strings.Contains(line, "\n") {
		return line
	}
	return text
}

// Beside resolves a path that a file gives.
func Beside(file *source.File, path string) string {
	path = project.ExpandHome(path)
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file.Path), path)
}
