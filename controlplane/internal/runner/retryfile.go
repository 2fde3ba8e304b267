package runner

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

// WriteRetryFile lists the hosts that failed, for --limit @FILE, if the settings ask for that.
func (s *Session) WriteRetryFile(playbook string, verdict engine.Verdict) {
	var failed []string
	for name, host := range verdict.Hosts {
		if host.Failed || host.Unreachable {
			failed = append(failed, name)
		}
	}
	if !s.Settings().RetryFiles || len(failed) == 0 {
		return
	}
	slices.Sort(failed)
	dir := cmp.Or(s.Settings().RetryDir, filepath.Dir(playbook))
	path := filepath.Join(dir, strings.TrimSuffix(filepath.Base(playbook), filepath.Ext(playbook))+".retry")
	err := os.MkdirAll(dir, 0o777)
	if err == nil {
		err = os.WriteFile(path, []byte(strings.Join(failed, "\n")+"\n"), 0o666)
	}
	if err != nil {
		s.Say(event.Warning, "the hosts to retry could not be listed: %s", err)
		return
	}
	s.Say(event.Notice, "to retry, use: --limit @%s", path)
}
