package net

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/web"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type gitArgs struct {
	Repo             string      `arg:"repo,required" alias:"name" doc:"The address of the repository."`
	Dest             string      `arg:"dest,path" doc:"Where the checkout is. Only with clone: false may it be left out."`
	Version          string      `arg:"version" default:"HEAD" doc:"A branch, a tag or a commit. HEAD is the default branch, or in a checkout the branch that it is on."`
	Remote           string      `arg:"remote" default:"origin" doc:"The name of the remote."`
	Refspec          string      `arg:"refspec" doc:"One more refspec to fetch, for a commit that no branch or tag leads to."`
	Clone            bool        `arg:"clone" default:"true" doc:"When false, a missing checkout is not made, and only the remote's commit is returned."`
	Update           bool        `arg:"update" default:"true" doc:"When false, a checkout that exists is left alone."`
	Force            bool        `arg:"force" default:"false" doc:"Discard changes to tracked files, instead of failing."`
	Depth            int         `arg:"depth" doc:"Fetch only this many commits of history."`
	SingleBranch     bool        `arg:"single_branch" default:"false" doc:"Clone only the history of version."`
	Bare             bool        `arg:"bare" default:"false" doc:"Make a repository without a work tree."`
	Reference        string      `arg:"reference" doc:"A repository on the node whose objects a clone may borrow."`
	SeparateGitDir   string      `arg:"separate_git_dir,path" doc:"Where to keep the repository, instead of dest/.git."`
	Recursive        bool        `arg:"recursive" default:"true" doc:"Check out the submodules too."`
	TrackSubmodules  bool        `arg:"track_submodules" default:"false" doc:"Move submodules to the tips of their branches, instead of the recorded commits."`
	VerifyCommit     bool        `arg:"verify_commit" default:"false" doc:"Check the signature of the commit or tag, before it is checked out."`
	GPGAllowlist     []string    `arg:"gpg_allowlist" alias:"gpg_whitelist" doc:"The fingerprints of the primary keys that may have signed it."`
	Archive          string      `arg:"archive,path" doc:"A .zip, .tar, .tar.gz or .tgz file to keep the tree in."`
	ArchivePrefix    string      `arg:"archive_prefix" doc:"What to put before each path in it."`
	KeyFile          string      `arg:"key_file,path" doc:"The SSH key on the node to log in with."`
	SSHOptions       string      `arg:"ssh_opts" doc:"More options for ssh."`
	AcceptHostkey    bool        `arg:"accept_hostkey" default:"false" doc:"Accept any SSH host key, even one that has changed."`
	AcceptNewHostkey bool        `arg:"accept_newhostkey" default:"false" doc:"Accept the SSH host key of a host that is not yet known."`
	Executable       string      `arg:"executable,path" default:"git" doc:"The git program."`
	Umask            fsattr.Mode `arg:"umask" doc:"The umask under which git runs, in octal."`
}

// Git returns the git module.
func Git() module.Module {
	return module.New("git", planGit).Documented(module.Doc{
		Summary:  "Keep a checkout at a branch, a tag or a commit, with the node's git.",
		Examples: "- git: {repo: \"https://example.org/app.git\", dest: /srv/app, version: v1.4}\n  notify: restart app\n",
		Returns: []module.Return{
			{Name: "before", Type: value.TypeText, Doc: "The commit before, or null without a checkout."},
			{Name: "after", Type: value.TypeText, Doc: "The commit after."},
			{Name: "remote_url_changed", Type: value.TypeBool, Doc: "Whether the remote had another address."},
			{
				Name: "git_dir_now",
				Type: value.TypeText,
				Doc:  "Where the repository is, if it was moved from git_dir_before.",
			},
		},
	})
}

func (a gitArgs) check() error {
	for _, text := range []string{a.Repo, a.Version, a.Remote, a.Refspec} {
		if strings.HasPrefix(text, "-") {
			return fmt.Errorf("%q starts with a dash, so git would take it for an option", text)
		}
	}
	switch {
	case a.Repo == "" || a.Version == "":
		return errors.New("repo or version is empty; a variable in it may have no value")
	case a.Dest == "" && a.Clone:
		return errors.New("the destination directory must be specified unless clone=no")
	case a.Bare && a.SeparateGitDir != "":
		return errors.New("parameters are mutually exclusive: separate_git_dir|bare")
	case a.AcceptHostkey && a.AcceptNewHostkey:
		return errors.New("parameters are mutually exclusive: accept_hostkey|accept_newhostkey")
	case a.ArchivePrefix != "" && a.Archive == "":
		return errors.New("missing parameter(s) required by 'archive_prefix': archive")
	case a.Archive != "" && archiveFormat(a.Archive) == "":
		return errors.New("archive must end in .zip, .tar, .tar.gz or .tgz")
	}
	return nil
}

func planGit(ctx context.Context, node *module.Node, args gitArgs) (plan module.Plan, err error) {
	if err := args.check(); err != nil {
		return plan, err
	}
	r, err := openRepository(ctx, node, args)
	if err != nil {
		return plan, err
	}
	values := value.NewMap(6).Set("before", value.Null{})
	if r.before != "" {
		values.Set("before", value.Text(r.before))
	}
	switch {
	case !r.exists:
		plan, err = r.planClone(ctx)
	case args.Update:
		plan, err = r.planUpdate(ctx, values)
	default:
		r.wanted.commit = r.before
	}
	if err == nil && args.Archive != "" && (r.exists || args.Clone) {
		plan, err = r.planArchive(ctx, plan)
	}
	if err != nil {
		return plan, err
	}
	if r.before != r.wanted.commit {
		plan = plan.Showing(func() module.Diff {
			return module.Diff{
				BeforeHeader: args.Dest,
				AfterHeader:  args.Dest,
				Before:       []byte(r.before + "\n"),
				After:        []byte(r.wanted.commit + "\n"),
			}
		})
	}
	return plan.Reporting(func(applied bool) (*value.Map, error) {
		after := r.wanted.commit
		if applied && plan.Changes() && !args.Bare && (r.exists || args.Clone) {
			after = cmp.Or(r.commitOf(ctx, "HEAD"), after)
		}
		return values.Set("after", value.Text(after)), nil
	}), nil
}

func (r *repository) planClone(ctx context.Context) (plan module.Plan, err error) {
	plan = module.Change("clone %s into %s", web.Redact(r.Repo), r.Dest).On(r.Dest)
	if err := r.resolve(ctx, ""); err != nil {
		if filepath.IsAbs(r.Repo) && !module.Exists(r.Repo) {
			return plan, plan.FailsWithout(module.Missing{Err: err, Path: r.Repo, What: "repository " + r.Repo})
		}
		if _, missing := r.node.LookPath(r.Executable); missing != nil {
			return plan, plan.FailsWithout(module.Missing{Err: err, What: "program git"})
		}
		return plan, err
	}
	if !r.Clone {
		return module.Change("find that %s is not cloned", web.Redact(r.Repo)), nil
	}
	return plan.By(r.clone), nil
}

func (r *repository) planUpdate(ctx context.Context, values *value.Map) (plan module.Plan, err error) {
	plan, err = r.planDiscard(ctx, values)
	if err != nil {
		return plan, err
	}
	if r.SeparateGitDir != "" {
		plan = plan.And(r.planMove(ctx, values))
	}
	address, _ := r.git(ctx, "config", "--get", "remote."+r.Remote+".url")
	moved := plainAddress(address) != plainAddress(r.Repo)
	values.Set("remote_url_changed", value.Bool(moved))
	if moved {
		verb := "set-url"
		if address == "" {
			verb = "add"
		}
		plan = plan.And(module.Change("point the remote %s to %s", r.Remote, web.Redact(r.Repo)).
			By(r.doing("remote", verb, r.Remote, r.Repo)))
	}
	branch, _ := r.git(ctx, "symbolic-ref", "--quiet", "--short", "HEAD")
	if err := r.resolve(ctx, branch); err != nil {
		return plan, err
	}
	switch {
	case r.Bare && r.mirrors(ctx):
	case r.Bare:
		plan = plan.And(module.Change("fetch the branches and tags of %s", web.Redact(r.Repo)).On(r.Dest).By(r.fetch))
	case r.wanted.commit != r.before || r.wanted.branch != "" && r.wanted.branch != branch:
		plan = plan.And(module.Change("check out %s in %s", r.Version, r.Dest).On(r.Dest).By(r.update))
	default:
		if err := r.verify(ctx); err != nil {
			return plan, err
		}
		if stale, err := r.submodulesAreStale(ctx); stale || err != nil {
			values.Set("submodules_changed", value.Bool(true))
			return plan.And(module.Change("update the submodules of %s", r.Dest).On(r.Dest).By(r.updateSubmodules)), err
		}
	}
	return plan, nil
}

func plainAddress(address string) string {
	return strings.TrimSuffix(strings.TrimRight(strings.TrimPrefix(address, "file://"), "/"), ".git")
}

func (r *repository) planDiscard(ctx context.Context, values *value.Map) (plan module.Plan, err error) {
	if r.Bare {
		return plan, nil
	}
	ignored := "untracked"
	if r.TrackSubmodules {
		ignored = "all"
	}
	modified, err := r.git(ctx, "status", "--porcelain", "--untracked-files=no", "--ignore-submodules="+ignored)
	if err != nil || modified == "" {
		return plan, err
	}
	if !r.Force {
		return plan, failure(values, "Local modifications exist in the destination: %s (force=no).", r.Dest)
	}
	values.Set("msg", value.Text("Local modifications exist in the destination: "+r.Dest))
	return module.Change("discard the local changes in %s", r.Dest).On(r.Dest).By(func(ctx context.Context) error {
		return cmp.Or(r.doing("reset", "--hard", "HEAD")(ctx), r.updateSubmodules(ctx))
	}), nil
}

func (r *repository) planMove(ctx context.Context, values *value.Map) module.Plan {
	current, _ := r.git(ctx, "rev-parse", "--absolute-git-dir")
	here, _ := os.Stat(current)
	if there, err := os.Stat(r.SeparateGitDir); err == nil && here != nil && os.SameFile(here, there) {
		return module.Plan{}
	}
	values.Set("git_dir_before", value.Text(current)).Set("git_dir_now", value.Text(r.SeparateGitDir))
	return module.Change("move the repository to %s", r.SeparateGitDir).
		On(r.SeparateGitDir).
		By(r.doing("init", "--separate-git-dir", r.SeparateGitDir))
}
