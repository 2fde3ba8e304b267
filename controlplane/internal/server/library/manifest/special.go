package manifest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/project"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/supply"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/controlplane/internal/yamlsrc"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

// sections gives the key of a group under which each kind of variable stands.
var sections = map[string]string{
	supply.Text: "variables", supply.YAML: "variables", supply.Secret: "secrets",
	supply.Environment: "environment", supply.SecretEnvironment: "secret_environment",
}

// special returns the readers of the keys that are not simply fields.
func (r *Reader) special(into proto.Message) map[string]func(*yamlsrc.Node) error {
	readers := map[string]func(*yamlsrc.Node) error{}
	switch into := into.(type) {
	case *apiv1.Credential:
		readers["secret"] = func(node *yamlsrc.Node) (err error) {
			into.Secret, err = r.secret(node)
			return err
		}
	case *apiv1.Project:
		readers["upload"] = func(node *yamlsrc.Node) error {
			path, err := textOf(node, "upload")
			if err != nil {
				return err
			}
			if into.Snapshot, err = r.Upload(path, node.Pos.File); err != nil {
				return source.At(node.Pos, err)
			}
			return nil
		}
	case *apiv1.RolloutPolicy:
		readers["waves"] = func(node *yamlsrc.Node) error {
			err := r.field(node, into.ProtoReflect(), into.ProtoReflect().Descriptor().Fields().ByTextName("waves"))
			if len(into.GetWaves()) == 1 {
				into.Waves = strings.Split(into.GetWaves()[0], ",")
			}
			return err
		}
	case *apiv1.VariableGroup:
		for _, kind := range []string{supply.Text, supply.Secret, supply.Environment, supply.SecretEnvironment} {
			readers[sections[kind]] = func(node *yamlsrc.Node) error {
				return eachPair(node, sections[kind], func(name string, node *yamlsrc.Node) error {
					v := &apiv1.Variable{Name: name, Kind: kind}
					into.Variables = append(into.Variables, v)
					return r.variable(v, node)
				})
			}
		}
	}
	return readers
}

func (r *Reader) variable(v *apiv1.Variable, node *yamlsrc.Node) (err error) {
	switch {
	case supply.IsSecret(v) && node.Get("from").IsText() && len(node.Pairs) == 1:
		v.From = node.Get("from").Text
	case supply.IsSecret(v):
		v.Value, err = r.secret(node)
	case tagged(node):
		err = source.Errorf(node.Pos, "a group's variables take no !vault or !unsafe").WithHint("put it under `secrets`, whose values are never templates")
	case v.GetKind() == supply.Environment || node.IsText():
		v.Value, err = textOf(node, v.GetName())
	default:
		text := yamlsrc.Format{Width: -1}.Emit(yamlsrc.Decoder{}.Value(node))
		v.Kind, v.Value = supply.YAML, strings.TrimSuffix(text, "...\n")
		if !strings.Contains(strings.TrimSpace(v.GetValue()), "\n") {
			v.Value = strings.TrimSpace(v.GetValue())
		}
	}
	return err
}

func tagged(node *yamlsrc.Node) bool {
	return node != nil && (node.IsVault() || node.Unsafe() || slices.ContainsFunc(node.Items, tagged) ||
		slices.ContainsFunc(node.Pairs, func(pair yamlsrc.Pair) bool { return tagged(pair.Value) }))
}

// secret fetches a value from where the file says that it is. Null leaves the stored one.
func (r *Reader) secret(node *yamlsrc.Node) (secret string, err error) {
	variable, path := node.Get("env"), node.Get("file")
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
		value.EachScalar(yamlsrc.Decoder{}.Value(node), r.Secret)
		return "", source.Errorf(node.Pos, "a secret does not belong in this file").
			WithHint("write {env: NAME}, {file: PATH} or {from: REFERENCE}, or leave it empty to keep what the server has")
	}
	if r.Secret(secret); secret == "" {
		return "", source.Errorf(node.Pos, "there is nothing in %s", node.Pairs[0].Value.Text).WithHint("to keep what the server has, leave the secret empty")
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
	if path = project.ExpandHome(path); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file.Path), path)
}
