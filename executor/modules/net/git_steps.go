package net

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/executor/modules/internal/scratch"
	"github.com/musterfleet/muster/proto/module"
)

// depthOption is empty for a commit, which a short history might not reach.
func (r *repository) depthOption() []string {
	if r.Depth <= 0 || r.wanted.branch+r.wanted.tag+r.Refspec == "" {
		return nil
	}
	return []string{"--depth", strconv.Itoa(r.Depth)}
}

func (r *repository) clone(ctx context.Context) error {
	args := append([]string{"clone", "--no-checkout", "--origin", r.Remote}, r.depthOption()...)
	if r.Depth > 0 && r.depthOption() == nil {
		r.node.Warn("depth is ignored, since version is neither a branch nor a tag and there is no refspec")
	}
	options := [][2]string{
		{"--branch", r.wanted.branch + r.wanted.tag},
		{"--reference", r.Reference},
		{"--separate-git-dir", r.SeparateGitDir},
	}
	for _, option := range options {
		if option[1] != "" {
			args = append(args, option[:]...)
		}
	}
	if r.SingleBranch {
		args = append(args, "--single-branch")
	}
	if r.Bare {
		args = append(args, "--bare")
	}
	existed := module.Exists(r.Dest)
	if _, err := r.git(ctx, append(args, "--", r.Repo, r.Dest)...); err != nil {
		return err
	}
	r.exists = true
	var err error
	if r.Refspec != "" || r.wanted.commit != "" && r.commitOf(ctx, r.wanted.commit) == "" {
		err = r.fetch(ctx)
	}
	if err == nil && r.wanted.commit != "" {
		err = r.checkOut(ctx)
	}
	if err != nil && !r.Bare { // A clone without its files would pass for one with local changes.
		err = errors.Join(err, os.RemoveAll(filepath.Join(r.Dest, ".git")), os.RemoveAll(r.SeparateGitDir))
		if !existed {
			_ = os.RemoveAll(r.Dest)
		}
	}
	if err != nil {
		return err
	}
	return r.updateSubmodules(ctx)
}

func (r *repository) tracking(branch string) string {
	if r.Bare {
		return "refs/heads/" + branch
	}
	return "refs/remotes/" + r.Remote + "/" + branch
}

func (r *repository) fetch(ctx context.Context) error {
	refspecs := []string{"+refs/heads/*:" + r.tracking("*"), "+refs/tags/*:refs/tags/*"}
	switch narrow := r.depthOption() != nil || r.SingleBranch; {
	case narrow && r.wanted.branch != "":
		refspecs = []string{"+refs/heads/" + r.wanted.branch + ":" + r.tracking(r.wanted.branch)}
	case narrow && r.wanted.tag != "":
		refspecs = []string{"+refs/tags/" + r.wanted.tag + ":refs/tags/" + r.wanted.tag}
	case narrow && r.Refspec != "":
		refspecs = nil
	}
	if r.Refspec != "" {
		refspecs = append(refspecs, r.Refspec)
	}
	command := slices.Concat([]string{"fetch", "--no-recurse-submodules"}, r.depthOption(), []string{r.Remote})
	_, err := r.git(ctx, slices.Concat(command, refspecs)...)
	if err != nil || r.Bare || r.commitOf(ctx, r.wanted.commit) != "" {
		return err
	}
	_, err = r.git(ctx, append(command, r.wanted.commit)...)
	if err != nil { // Most servers give a commit by its full name.
		return cmp.Or(context.Cause(ctx),
			error(failure(nil, "Failed to checkout %s: the repository has no such commit", r.Version)))
	}
	return nil
}

func (r *repository) update(ctx context.Context) error {
	for _, step := range []func(context.Context) error{r.fetch, r.checkOut, r.updateSubmodules} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *repository) checkOut(ctx context.Context) error {
	if err := r.verify(ctx); err != nil || r.Bare {
		return err
	}
	branch := r.wanted.branch
	if branch == "" {
		return r.doing("checkout", "--quiet", "--force", "--detach", r.wanted.commit, "--")(ctx)
	}
	if _, err := r.git(ctx, "checkout", "--quiet", "--force", "-B", branch, r.wanted.commit, "--"); err != nil {
		return err
	}
	return cmp.Or(r.doing("config", "branch."+branch+".remote", r.Remote)(ctx),
		r.doing("config", "branch."+branch+".merge", "refs/heads/"+branch)(ctx))
}

var validSignature = regexp.MustCompile(`(?m)^\[GNUPG:\] VALIDSIG .* (\S+)$`)

func (r *repository) verify(ctx context.Context) error {
	if !r.VerifyCommit {
		return nil
	}
	args := []string{"verify-commit", "--raw", r.wanted.commit}
	if tag := "refs/tags/" + r.wanted.tag; r.offered[tag+"^{}"] != "" && r.commitOf(ctx, tag) == r.wanted.commit {
		args = []string{"verify-tag", "--raw", tag}
	}
	exit, err := r.run(ctx, args...)
	if err != nil {
		return err
	} else if exit.Code != 0 {
		return failure(nil, "Failed to verify GPG signature of commit/tag %q", r.Version)
	}
	var signer string
	if match := validSignature.FindSubmatch(exit.Stderr); match != nil {
		signer = string(match[1])
	}
	allowed := func(key string) bool {
		return signer != "" && strings.EqualFold(strings.ReplaceAll(key, " ", ""), signer)
	}
	if len(r.GPGAllowlist) > 0 && !slices.ContainsFunc(r.GPGAllowlist, allowed) {
		return failure(nil, "The gpg_allowlist does not include the public key %q for this commit", signer)
	}
	return nil
}

func (r *repository) hasSubmodules() bool {
	return r.Recursive && !r.Bare && module.Exists(filepath.Join(r.Dest, ".gitmodules"))
}

// behindItsBranch prints something in a submodule that is not at the tip of the branch that it follows.
const behindItsBranch = `branch=$(git config -f "$toplevel/.gitmodules" "submodule.$name.branch" || echo HEAD)
tip=$(git ls-remote origin "$branch" | head -n 1 | cut -f 1)
[ "$tip" = "$(git rev-parse HEAD)" ] || echo "$name"`

func (r *repository) submodulesAreStale(ctx context.Context) (bool, error) {
	if !r.hasSubmodules() {
		return false, nil
	}
	status, err := r.git(ctx, "submodule", "status", "--recursive")
	status = "\n" + status
	if err != nil || strings.Contains(status, "\n-") || !r.TrackSubmodules {
		return strings.Contains(status, "\n-") || strings.Contains(status, "\n+"), err
	}
	behind, err := r.git(ctx, "submodule", "--quiet", "foreach", behindItsBranch)
	return behind != "", err
}

func (r *repository) updateSubmodules(ctx context.Context) error {
	if !r.hasSubmodules() {
		return nil
	}
	args := []string{"submodule", "update", "--init", "--recursive"}
	if r.TrackSubmodules {
		args = append(args, "--remote")
	}
	if r.Force {
		args = append(args, "--force")
	}
	return cmp.Or(r.doing("submodule", "sync", "--recursive")(ctx), r.doing(args...)(ctx))
}

func archiveFormat(path string) string {
	for _, format := range []string{"zip", "tar", "tar.gz", "tgz"} {
		if strings.HasSuffix(path, "."+format) {
			return format
		}
	}
	return ""
}

// planArchive follows the plan for the checkout. An archive of one commit is the same each time.
func (r *repository) planArchive(ctx context.Context, checkout module.Plan) (plan module.Plan, err error) {
	file := &replace.File{Fill: r.writeArchive}
	file.Wanted, err = (fsattr.Args{}).Resolve(ctx, r.node)
	if err != nil {
		return plan, err
	}
	file.Old, err = observeDest(r.Archive)
	if err != nil {
		return plan, err
	}
	if checkout.Changes() || !file.Old.Exists() {
		plan, err = file.Plan(r.node)
		return checkout.And(plan), err
	}
	held, err := scratch.Hold(ctx, "", r.writeArchive)
	if err != nil {
		return plan, err
	}
	return planContent(ctx, r.node, file, held)
}

func (r *repository) writeArchive(ctx context.Context, w io.Writer) error {
	dir, err := os.MkdirTemp("", "muster-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "archive")
	_, err = r.git(ctx, "archive", "--format", archiveFormat(r.Archive), "--prefix="+r.ArchivePrefix, "--output", path,
		r.wanted.commit)
	if err != nil {
		return fmt.Errorf("archive: %w", err)
	}
	return replace.From(path)(ctx, w)
}
