// Package secretsfile reads lists of secrets: YAML or JSON that holds `version: 1`
// and a list `secrets`. Its errors quote nothing of what it read.
package secretsfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
)

// Variables name further files, separated by commas.
func Variables() []string { return []string{"MUSTER_SECRETS_FILES", "_ANSIBLE_SECRETS_INPUT_FILES"} }

// Named returns the files that flags and the environment name, each once: a pipe can be read only once.
func Named(flags []string) (paths []string) {
	all := slices.Clone(flags)
	for _, variable := range Variables() {
		for path := range strings.SplitSeq(os.Getenv(variable), ",") {
			all = append(all, strings.TrimSpace(path))
		}
	}
	for _, path := range all {
		if path != "" && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Read returns the secrets in a file, a pipe, the output of an executable, or for "-" in stdin.
func Read(ctx context.Context, path string, stdin io.Reader) ([]string, error) {
	data, err := fetch(ctx, path, stdin)
	if err != nil {
		return nil, fmt.Errorf("the secrets file %s could not be read: %w", path, err)
	}
	return Parse(path, data)
}

func fetch(ctx context.Context, path string, stdin io.Reader) ([]byte, error) {
	if path == "-" {
		return source.ReadAll("it", stdin)
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return source.ReadBytes(path)
	}
	program, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// What it says on standard error may be a secret, and is dropped.
	data, err := exec.CommandContext(ctx, program).Output()
	if err != nil {
		return nil, fmt.Errorf("it is executable, so it was run, and that failed: %w", err)
	}
	return data, nil
}

const shape = "it must hold `version: 1` and a list `secrets` of texts"

// Parse takes each entry as it is written, so that 0123 and 1e3 stay what they are.
func Parse(path string, data []byte) ([]string, error) {
	file, err := source.NewFile(path, data)
	if err != nil {
		return nil, err
	}
	file.Confidential = true
	refuse := func(pos source.Pos, what string) error {
		pos.File = file
		return source.Errorf(pos, "the secrets file %s", what).WithHint(shape)
	}
	root, err := yaml.Parse(file)
	if err != nil {
		var pos source.Pos
		if placed, ok := errors.AsType[*source.Error](err); ok {
			pos = placed.Pos
		}
		return nil, refuse(pos, "is not valid YAML or JSON")
	}
	version := root.Get("version")
	list := root.Get("secrets")
	switch {
	case version.IsNull():
		return nil, refuse(root.Pos, "has no version")
	case version.Text != "1":
		return nil, refuse(version.Pos, "has a version that this muster does not read")
	case list == nil || list.Kind != yaml.Sequence:
		return nil, refuse(root.Pos, "has no list of secrets")
	case len(root.Pairs) > 2:
		return nil, refuse(root.Pos, "has keys other than version and secrets")
	}
	secrets := make([]string, len(list.Items))
	for i, item := range list.Items {
		secrets[i] = item.Text
		if item.Kind != yaml.Scalar || item.IsVault() {
			return nil, refuse(item.Pos, "has an entry that is not plain text")
		}
	}
	return secrets, nil
}
