package net

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

// repository is one call of the git module.
type repository struct {
	gitArgs
	node   *module.Node
	exists bool
	// before is the commit of the checkout, if it has one.
	before string
	wanted revision
	// offered maps the remote's branches and tags to what they point at.
	offered map[string]string
}

// revision is what version stands for. Of a commit that was not fetched yet, only the start may be known.
type revision struct{ commit, branch, tag string }

func openRepository(ctx context.Context, node *module.Node, args gitArgs) (r *repository, err error) {
	r = &repository{gitArgs: args, node: node}
	if strings.HasPrefix(r.Repo, "~") {
		r.Repo = node.ExpandPath(r.Repo)
	}
	paths := []*string{&r.Dest, &r.SeparateGitDir, &r.Archive}
	if !strings.Contains(r.Repo, ":") && module.Exists(r.Repo) {
		paths = append(paths, &r.Repo)
	}
	for _, path := range paths { // git runs in dest.
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	if err != nil || r.Dest == "" {
		return r, err
	}
	if err := node.Lock(ctx, r.Dest); err != nil {
		return nil, err
	}
	marker := ".git"
	if r.Bare {
		marker = "config"
	}
	info, err := fsattr.ObserveTarget(filepath.Join(r.Dest, marker))
	r.exists = info.Exists()
	if !r.exists {
		return r, err
	}
	if _, err := r.git(ctx, "rev-parse", "--git-dir"); err != nil {
		return nil, err
	}
	r.before = r.commitOf(ctx, "HEAD")
	return r, nil
}

// run starts git so that it asks nothing, and so that looking changes nothing.
func (r *repository) run(ctx context.Context, args ...string) (module.Exit, error) {
	program, err := r.node.LookPath(r.Executable)
	if errors.Is(err, fs.ErrNotExist) {
		return module.Exit{}, failure(nil, "Failed to find required executable %q; install git on the node",
			r.Executable)
	}
	command := module.Command{
		Argv: append([]string{program}, args...),
		Env:  []string{"LC_ALL=C", "GIT_TERMINAL_PROMPT=0", "GIT_OPTIONAL_LOCKS=0"},
	}
	if r.exists {
		command.Dir = r.Dest
		command.Env = append(command.Env, "GIT_CEILING_DIRECTORIES="+filepath.Dir(r.Dest))
	}
	if ssh := r.sshCommand(); ssh != "" {
		command.Env = append(command.Env, "GIT_SSH_COMMAND="+ssh)
	}
	if r.Umask.Given() {
		command.Argv = append(
			[]string{"/bin/sh", "-c", `umask "$0" && exec "$@"`, r.Umask.Apply(0, false).String()},
			command.Argv...)
	}
	return r.node.Run(ctx, command)
}

func (r *repository) sshCommand() string {
	options := r.SSHOptions
	if r.AcceptHostkey {
		options += " -o StrictHostKeyChecking=no"
	} else if r.AcceptNewHostkey {
		options += " -o StrictHostKeyChecking=accept-new"
	}
	if r.KeyFile != "" {
		options += " -o IdentitiesOnly=yes -i " + shellwords.Quote(r.KeyFile)
	}
	if options == "" {
		return ""
	}
	own, _ := r.node.LookupEnv("GIT_SSH_COMMAND")
	return cmp.Or(own, "ssh") + " " + options + " -o BatchMode=yes"
}

// git returns the output, or fails with what git said.
func (r *repository) git(ctx context.Context, args ...string) (string, error) {
	exit, err := r.run(ctx, args...)
	if err == nil && exit.Code != 0 {
		values := value.NewMap(4).Set("cmd", value.Text(shellwords.Join(append([]string{r.Executable}, args...)))).
			Set("rc", value.Int(exit.Code)).
			Set("stdout", value.Text(exit.Stdout)).Set("stderr", value.Text(exit.Stderr))
		return "", failure(values, "%s", cmp.Or(strings.TrimSpace(string(exit.Stderr)), "git "+args[0]+" failed"))
	}
	return strings.TrimRight(string(exit.Stdout), "\n"), err
}

func (r *repository) doing(args ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := r.git(ctx, args...)
		return err
	}
}

// commitOf returns "" for a name that the checkout does not know.
func (r *repository) commitOf(ctx context.Context, name string) string {
	commit, _ := r.git(ctx, "rev-parse", "--quiet", "--verify", name+"^{commit}")
	return commit
}

func parseRefs(listing string) map[string]string {
	refs := map[string]string{}
	for line := range strings.Lines(listing) {
		if fields := strings.Fields(line); len(fields) == 2 {
			refs[fields[1]] = fields[0]
		} else if len(fields) == 3 && fields[0] == "ref:" && fields[2] == "HEAD" {
			refs["default"] = strings.TrimPrefix(fields[1], "refs/heads/")
		}
	}
	return refs
}

var commitName = regexp.MustCompile(`^[[:xdigit:]]{4,64}$`)

// resolve asks the remote what version stands for. Current is the checkout's branch.
func (r *repository) resolve(ctx context.Context, current string) error {
	if r.Version == r.before && !r.Bare { // Nothing that the remote says could matter.
		r.wanted.commit = r.before
		return nil
	}
	listing, err := r.git(ctx, "ls-remote", "--symref", r.Repo, "HEAD", "refs/heads/*", "refs/tags/*", r.fetchedName())
	if err != nil {
		return err
	}
	r.offered = parseRefs(listing)
	branch := r.Version
	tag := "refs/tags/" + r.Version
	if branch == "HEAD" {
		branch = current
		if r.offered["refs/heads/"+branch] == "" {
			branch = r.offered["default"]
		}
	}
	switch other := cmp.Or(r.offered[r.fetchedName()+"^{}"], r.offered[r.fetchedName()]); {
	case r.offered["refs/heads/"+branch] != "":
		r.wanted = revision{commit: r.offered["refs/heads/"+branch], branch: branch}
	case r.offered[tag] != "":
		r.wanted = revision{commit: cmp.Or(r.offered[tag+"^{}"], r.offered[tag]), tag: r.Version}
	case other != "" || r.Version == "HEAD":
		r.wanted.commit = other
	case commitName.MatchString(r.Version):
		r.wanted.commit = r.Version
		if r.exists {
			r.wanted.commit = cmp.Or(r.commitOf(ctx, r.Version), r.Version)
		}
	default:
		return fmt.Errorf("the repository has no branch or tag %q", r.Version)
	}
	return nil
}

// fetchedName is the remote's name for a version that is neither a branch nor a tag, such as a pull request.
func (r *repository) fetchedName() string {
	from, to, _ := strings.Cut(strings.TrimPrefix(r.Refspec, "+"), ":")
	prefix, suffix, wild := strings.Cut(to, "*")
	localNames := []string{
		r.Version, "refs/heads/" + r.Version, "refs/remotes/" + r.Version, "refs/remotes/" + r.Remote + "/" + r.Version,
		"refs/" + r.Version,
	}
	for _, local := range localNames {
		middle, starts := strings.CutPrefix(local, prefix)
		if middle, ends := strings.CutSuffix(middle, suffix); from != "" &&
			(to == "" && r.Version == "FETCH_HEAD" || to != "" && starts && ends && (wild || middle == "")) {
			if !strings.HasPrefix(from, "refs/") {
				from = "refs/" + from
			}
			return strings.Replace(from, "*", middle, 1)
		}
	}
	return strings.Replace(r.Version, r.Remote+"/", "refs/heads/", 1)
}

// mirrors reports whether a bare repository has what the remote offers.
func (r *repository) mirrors(ctx context.Context) bool {
	listing, _ := r.git(ctx, "show-ref", "--dereference") // It fails when there are none.
	own := parseRefs(listing)
	return !slices.ContainsFunc(slices.Collect(maps.Keys(r.offered)), func(name string) bool {
		partial := (r.SingleBranch || r.Depth > 0) && name != "refs/heads/"+r.wanted.branch &&
			name != "refs/tags/"+r.wanted.tag
		return strings.HasPrefix(name, "refs/") && !partial && own[name] != r.offered[name]
	})
}
