package e2e

import (
	"strings"
	"testing"
)

func TestATemplateFromAPipeIsRefusedAndNotWrittenEmpty(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, map[string]string{
		"conf":     "as it was",
		"play.yml": "- {hosts: localhost, gather_facts: false, tasks: [{template: {src: /dev/stdin, dest: conf}}]}",
	})
	cmd := w.command("muster", "run", "play.yml")
	cmd.Stdin = strings.NewReader("piped")
	output, err := cmd.CombinedOutput()
	if err == nil || w.read("conf") != "as it was" {
		t.Errorf("the run has left %q", w.read("conf"))
	}
	wantAll(t, string(output), "is a pipe", "play.yml:1")
}
