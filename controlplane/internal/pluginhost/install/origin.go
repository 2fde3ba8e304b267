package install

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/external/runcmd"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/progress"
	"github.com/musterfleet/muster/proto/execstream"
)

// origin is where a plugin is installed from.
type origin struct {
	// path is a directory or an archive. When it is empty, the rest is set.
	path string
	// revision is a branch, a tag or a commit; empty for the default branch.
	repository, revision string
}

// parseOrigin reads a path, which starts from base, or a git URL with an optional #revision.
func parseOrigin(base, text string) origin {
	repository, revision, _ := strings.Cut(strings.TrimPrefix(text, "git+"), "#")
	host, _, scpLike := strings.Cut(repository, ":")
	if strings.Contains(repository, "://") || scpLike && strings.Contains(host, "@") && !strings.Contains(host, "/") {
		return origin{repository: repository, revision: revision}
	}
	if filepath.IsAbs(text) {
		return origin{path: text}
	}
	return origin{path: filepath.Join(base, text)}
}

// recorded spells o for a project's lock file, which is committed: so without credentials.
func (o origin) recorded(project string) (string, error) {
	if o.path != "" {
		path, pathErr := filepath.Abs(o.path)
		project, projectErr := filepath.Abs(project)
		relative, err := filepath.Rel(project, path)
		return relative, cmp.Or(pathErr, projectErr, err)
	}
	return o.address(), nil
}

// address spells a repository and its revision without credentials.
func (o origin) address() string {
	repository := o.repository
	if address, err := url.Parse(repository); err == nil && strings.HasPrefix(address.Scheme, "http") {
		address.User = nil
		repository = address.String()
	}
	return strings.TrimSuffix(repository+"#"+o.revision, "#")
}

// fetch lays out the package in out, and returns its commit, if it has one. Scratch is an empty directory.
func (o origin) fetch(
	ctx context.Context, platforms []execstream.Platform, scratch, out string, display *progress.Display,
) (commit string, err error) {
	dir := o.path
	if dir == "" {
		step := display.Begin("Cloning %s", o.address())
		commit, err = runcmd.Clone(ctx, o.repository, o.revision, scratch)
		step.End()
		if err != nil {
			return "", err
		}
		dir = scratch
	}
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", source.Errorf(source.Pos{}, "there is no %s", dir).
			WithHint("give a plugin's directory, an archive from `muster plugin pack`, or a git URL")
	case err != nil:
		return "", err
	case !info.IsDir():
		defer display.Begin("Unpacking %s", dir).End()
		return "", unpackFile(dir, out)
	}
	if _, err := bundle.ReadManifest(dir); err != nil {
		return "", err
	}
	return commit, assemble(ctx, dir, platforms, out, display)
}
