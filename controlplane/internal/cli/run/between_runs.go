package run

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/engine/factcache"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/value"
)

// factCache returns nil when facts are to last only as long as the run.
func factCache(c config.FactCache, request runner.Request) (engine.FactCache, error) {
	if !c.InFiles() {
		return nil, nil
	} else if c.Dir == "" {
		return nil, errors.New("fact_caching = jsonfile needs a directory; name one as fact_caching_connection")
	}
	return factcache.Files{
		Dir: c.Dir, Prefix: c.Prefix, Lifetime: time.Duration(c.Seconds) * time.Second,
		Secrets: request.Secrets, Keyring: request.Keyring,
	}, nil
}

func flushFacts(session *runner.Session) (err error) {
	if cache := session.Engine().Options.FactCache; cache != nil {
		all, _ := session.Inventory.Groups().Get("all")
		value.EachScalar(value.List{all, value.Text("localhost")},
			func(host string) { err = cmp.Or(err, cache.Save(host, nil)) })
	}
	return err
}

// writeRetryFile lists the hosts that failed, for --limit @FILE.
func writeRetryFile(session *runner.Session, playbook string, verdict engine.Verdict) {
	settings := session.Settings()
	failed := slices.DeleteFunc(slices.Sorted(maps.Keys(verdict.Hosts)), func(name string) bool {
		return !verdict.Hosts[name].Failed && !verdict.Hosts[name].Unreachable
	})
	if !settings.RetryFiles || len(failed) == 0 {
		return
	}
	dir := cmp.Or(settings.RetryDir, filepath.Dir(playbook))
	path := filepath.Join(dir, strings.TrimSuffix(filepath.Base(playbook), filepath.Ext(playbook))+".retry")
	err := cmp.Or(os.MkdirAll(dir, 0o777), os.WriteFile(path, []byte(strings.Join(failed, "\n")+"\n"), 0o666))
	if err != nil {
		session.Say(event.Warning, "the hosts to retry could not be listed: %s", err)
	} else {
		session.Say(event.Notice, "to retry, use: --limit @%s", path)
	}
}
