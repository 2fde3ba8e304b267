// Package gitsrc makes a snapshot of one commit of a git repository. Nothing is
// checked out, so no hook, filter or attribute of the repository takes effect.
package gitsrc

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	// patience is less than a client's for a call, and a job's.
	patience = 50 * time.Second
	// A pointer of Git LFS is shorter than this, by its specification.
	longestPointer = 1024
)

var (
	commitID  = regexp.MustCompile(`^[0-9a-fA-F]{4,40}$`)
	submodule = regexp.MustCompile(`(?m)^160000 [^\t]*\t(.*)$`)
	pointer   = regexp.MustCompile(
		`^version https://git-lfs\.github\.com/spec/v1\n(ext-.*\n)*oid sha256:\w{64}\nsize \d+\n$`)
)

// Source is one ref of a repository.
type Source struct {
	Address string
	// Ref is empty for the repository's default branch.
	Ref string
	// Credential holds its secret, or is nil.
	Credential *apiv1.Credential
	// Confined is set if whoever chose the address is not trusted with the server.
	Confined bool
}

func (s Source) user() string { return cmp.Or(s.Credential.GetUser(), "git") }

// Fetch returns the files as a snapshot, and their commit.
func (s Source) Fetch(ctx context.Context) (archive []byte, commit string, err error) {
	if err := Check(s.Address, s.Ref); err != nil {
		return nil, "", err
	}
	if s.Confined && IsLocal(s.Address) {
		return nil, "", ErrLocal
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("git took more than %s", patience))
	defer cancel()
	dir, err := os.MkdirTemp("", "muster-git-")
	if err != nil {
		return nil, "", err
	}
	defer os.RemoveAll(dir)
	r := newRepository(dir)
	if s.Confined {
		r.confine()
	}
	stop, err := r.logIn(s)
	if err != nil {
		return nil, "", err
	}
	defer stop()
	archive, commit, err = r.snapshot(ctx, s)
	if err == nil || ctx.Err() != nil {
		return archive, commit, err
	}
	words := err.Error()
	if said, fromGit := errors.AsType[refusal](err); fromGit {
		words = s.explain(strings.ReplaceAll(string(said), dir, "."))
	}
	secrets := mask.NewSet()
	secrets.Add(s.Credential.GetSecret())
	return nil, "", fmt.Errorf("%.1000s", strings.ToValidUTF8(report.Neutralise(secrets.Hide(words)), "?"))
}

func (r *repository) snapshot(ctx context.Context, s Source) (archive []byte, commit string, err error) {
	if _, err := r.git(ctx, "init", "--quiet", "--bare", "--template="); err != nil {
		return nil, "", err
	}
	// These would leave files out of the archive, or change them.
	attributes := filepath.Join(r.dir, "info", "attributes")
	if err := errors.Join(os.MkdirAll(filepath.Dir(attributes), 0o700),
		os.WriteFile(attributes, []byte("* -export-ignore -export-subst -filter\n"), 0o600)); err != nil {
		return nil, "", err
	}
	commit, err = r.fetchWhereMoved(ctx, s, cmp.Or(s.Ref, "HEAD"))
	if err != nil {
		return nil, "", err
	}
	modes, err := r.git(ctx, "ls-tree", "-r", commit)
	if err != nil {
		return nil, "", err
	}
	if found := submodule.FindSubmatch(modes); found != nil {
		return nil, "", fmt.Errorf(
			"%s is a submodule, and those are not fetched; list it in requirements.yml, or upload the project",
			found[1])
	}
	archive, err = r.git(ctx, "archive", "--format=tar.gz", commit)
	if err != nil {
		return nil, "", err
	}
	return archive, commit, snapshot.Walk(archive, refusePointer)
}

// fetch returns the whole id of the commit that a ref names.
func (r *repository) fetch(ctx context.Context, address, ref string) (commit string, err error) {
	const quietly, noTags, noSubmodules = "--quiet", "--no-tags", "--no-recurse-submodules"
	revision := "FETCH_HEAD"
	_, err = r.git(ctx, "fetch", quietly, noTags, noSubmodules, "--depth=1", "--", address, ref)
	if err != nil && commitID.MatchString(ref) && noSuchRef.MatchString(err.Error()) {
		// No server looks up a short id, and some give no commit by its id, so it takes the whole history.
		revision = ref
		_, err = r.git(ctx, "fetch", quietly, noTags, noSubmodules, "--", address,
			"refs/heads/*:refs/fetched/heads/*", "refs/tags/*:refs/fetched/tags/*")
	} else if err == nil {
		err = r.refuseShadowedBranch(ctx, address, ref)
	}
	if err != nil {
		return "", err
	}
	id, err := r.git(ctx, "rev-parse", "--verify", revision+"^{commit}")
	switch said, fromGit := errors.AsType[refusal](err); {
	case !fromGit:
		return string(bytes.TrimSpace(id)), err
	case strings.Contains(string(said), "is ambiguous"):
		return "", fmt.Errorf("several commits begin with %s; give more of the id", ref)
	}
	return "", errors.New(noRef(ref))
}

// refuseShadowedBranch follows the fetch of a ref. Git prefers a tag to a branch of the same name, so whoever may push
// a tag could otherwise decide what a project that follows the branch runs.
func (r *repository) refuseShadowedBranch(ctx context.Context, address, ref string) error {
	fetched, err := os.ReadFile(filepath.Join(r.dir, "FETCH_HEAD"))
	if err != nil || !bytes.Contains(fetched, []byte("\ttag '"+ref+"' of ")) {
		return err
	}
	branch := "refs/heads/" + ref
	listed, err := r.git(ctx, "ls-remote", "--heads", "--", address, branch)
	if err != nil || !bytes.Contains(listed, []byte("\t"+branch+"\n")) {
		return err
	}
	return fmt.Errorf("the repository has both a branch and a tag called %s; delete one, or give the ref as %s or %s",
		ref, branch, "refs/tags/"+ref)
}

// refusePointer keeps a run from copying the pointer to a host, in place of the file.
func refusePointer(header *tar.Header, content io.Reader) error {
	if header.Size >= longestPointer {
		return nil
	}
	text, err := io.ReadAll(content)
	if err != nil || !pointer.Match(text) {
		return err
	}
	return fmt.Errorf(
		"%s is kept in Git LFS, which is not fetched; commit the file itself, or upload a checkout of the project",
		header.Name)
}
