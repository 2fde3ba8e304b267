package plugin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/conformance"
)

// isProgram tells a file that is meant to be run from a directory, an archive and a git URL.
func isProgram(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return true // Starting it will say why.
	}
	defer file.Close()
	gzipMagic := []byte{0x1f, 0x8b}
	head, _ := io.ReadAll(io.LimitReader(file, int64(len(gzipMagic))))
	return !bytes.Equal(head, gzipMagic)
}

// checkProgram prints each rule of the wire protocol as it is decided.
func checkProgram(ctx context.Context, app *command.App, subject conformance.Subject) error {
	if info, err := os.Stat(subject.Path); err == nil && info.Mode()&0o111 == 0 {
		return source.Errorf(source.Pos{}, "%s is not executable", subject.Path).
			WithHint("give a plugin's directory, or a program that `chmod +x` has been run on")
	}
	counts := map[conformance.Status]int{}
	var printErr error
	err := conformance.Check(ctx, subject, func(verdict conformance.Verdict) {
		counts[verdict.Status]++
		printErr = app.Print(wordVerdict(verdict))
	})
	if err := errors.Join(err, printErr); err != nil {
		return err
	}
	tally := fmt.Sprintf("%d passed, %d failed, %d skipped", counts[conformance.Passed], counts[conformance.Failed],
		counts[conformance.Skipped])
	if counts[conformance.Failed] > 0 {
		return fmt.Errorf("%s breaks the wire protocol's rules: %s", subject.Path, tally)
	}
	return app.Print(fmt.Sprintf("%s follows the wire protocol's rules: %s\n", subject.Path, tally))
}

func wordVerdict(verdict conformance.Verdict) string {
	const layout = "%-4s  %-14s  %s\n"
	if verdict.Status == conformance.Skipped {
		return fmt.Sprintf(layout, verdict.Status, verdict.Rule, "Not tried: "+verdict.Reason+".")
	}
	text := fmt.Sprintf(layout, verdict.Status, verdict.Rule, verdict.Demand)
	if verdict.Status == conformance.Failed {
		for line := range strings.SplitSeq(verdict.Reason+"\nhint: "+verdict.Hint, "\n") {
			text += fmt.Sprintf(layout, "", "", line)
		}
	}
	return text
}
