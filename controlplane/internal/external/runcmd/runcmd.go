// Package runcmd runs the programs that the control plane leans on, such as git.
package runcmd

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// Run returns what a program printed. Its error holds the program's complaint.
func Run(ctx context.Context, dir string, environment []string, program string, args ...string) (string, error) {
	var complaint strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = dir, &complaint
	cmd.Env = append(cmd.Environ(), environment...)
	out, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		err = fmt.Errorf("this needs %s, which is not on the PATH", program)
	case err != nil && complaint.Len() > 0:
		err = fmt.Errorf("%s says:\n%s", program, strings.TrimSpace(complaint.String()))
	}
	return strings.TrimSpace(string(out)), err
}

// Clone checks out a branch, a tag or a commit in dir, and returns the commit. An empty revision is the default branch.
func Clone(ctx context.Context, repository, revision, dir string) (commit string, err error) {
	if strings.HasPrefix(revision, "-") {
		return "", fmt.Errorf("%q is not a branch, a tag or a commit", revision)
	}
	// Line endings are part of a digest, and of what a template renders.
	if _, err := Run(ctx, "", nil, "git", "clone", "--quiet", "--config", "core.autocrlf=false", "--", repository,
		dir); err != nil {
		return "", fmt.Errorf("the repository could not be cloned: %w", err)
	}
	if revision != "" {
		if _, err := Run(ctx, dir, nil, "git", "checkout", "--quiet", revision, "--"); err != nil {
			return "", fmt.Errorf("the repository has no branch, tag or commit %q", revision)
		}
	}
	return Run(ctx, dir, nil, "git", "rev-parse", "HEAD")
}
