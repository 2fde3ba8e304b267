package pull

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/proto/value"
)

func (f *pullFlags) directory(fullName string) (string, error) {
	usual := filepath.Join(cmp.Or(os.Getenv("ANSIBLE_HOME"), "~/.ansible"), "pull", fullName)
	return filepath.Abs(project.ExpandHome(os.ExpandEnv(cmp.Or(f.dir, usual))))
}

// checkOut has the git module do the work, and reports whether the checkout has changed.
func (f *pullFlags) checkOut(ctx context.Context, app *command.App, dir string) (changed bool, err error) {
	results, err := os.MkdirTemp("", "muster-pull-")
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(results)
	// The checkout belongs to this user, whatever ansible.cfg says of become.
	args := []string{
		"exec", "localhost", "--inventory=localhost,", "--connection=local", "--extra-vars=ansible_become=false",
		"--module-name=git", "--args=" + f.gitArguments(dir), "--tree=" + results,
	}
	if err := muster(ctx, app, "", args); err != nil {
		return false, err
	}
	data, err := os.ReadFile(filepath.Join(results, "localhost"))
	if err != nil {
		return false, err
	}
	parsed, err := value.ParseJSON(data)
	result, _ := parsed.(*value.Map)
	return result.Bool("changed"), err
}

func (f *pullFlags) gitArguments(dir string) string {
	args := value.NewMap(8)
	args.Set("repo", value.Text(f.url))
	args.Set("dest", value.Text(dir))
	args.Set("version", value.Text(cmp.Or(f.revision, "HEAD")))
	args.Set("force", value.Bool(f.clean))
	args.Set("verify_commit", value.Bool(f.verify))
	args.Set("track_submodules", value.Bool(f.trackSubmodules))
	args.Set("accept_newhostkey", value.Bool(f.acceptHostKey))
	if !f.full {
		args.Set("depth", value.Int(1))
	}
	if key := f.forRun.Lookup("private-key").Value.String(); key != "" {
		args.Set("key_file", value.Text(key))
	}
	return string(value.JSONFormat{}.Append(nil, args))
}
