// Package gocmd runs the go command on a plugin's module.
package gocmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost/progress"
)

// Run tells step of each download, and under -v of each package. Its error holds the rest of what go said.
func Run(ctx context.Context, step *progress.Step, dir string, environment []string, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), environment...)
	said, saying := io.Pipe()
	cmd.Stderr = saying
	complaints := make(chan string)
	go func() { complaints <- follow(said, step.Detail) }()
	err := cmd.Run()
	_ = saying.Close() // It never fails.
	complaint := <-complaints
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("this needs go, which is not on the PATH")
	case err != nil && complaint != "":
		return fmt.Errorf("go says:\n%s", complaint)
	}
	return err
}

// follow reads to the end, and returns what was no news of progress.
func follow(said io.Reader, detail func(format string, args ...any)) string {
	var complaint strings.Builder
	compiled := 0
	lines := bufio.NewReader(said)
	for {
		line, err := lines.ReadString('\n')
		text := strings.TrimSuffix(line, "\n")
		switch {
		case strings.HasPrefix(text, "go: downloading "):
			detail("%s", strings.TrimPrefix(text, "go: "))
		case text != "" && !strings.ContainsAny(text, " \t:"):
			compiled++
			detail("package %d, %s", compiled, text)
		default:
			complaint.WriteString(line)
		}
		if err != nil {
			return strings.TrimSpace(complaint.String())
		}
	}
}
