package engine

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
)

// fetch is a task that has brought a file from a host to the control plane.
type fetch struct {
	at   position
	host string
}

// noteFetched needs the lock.
func (l *lockstep) noteFetched(at position, h *host, paths []string) {
	for _, file := range paths {
		if _, known := l.fetched[file]; !known {
			l.fetched[file] = fetch{at: at, host: h.name}
		}
	}
}

// ReadFiles refuses a glob that has found a file which this play has fetched, if it would find those of later waves
// too.
func (v *visit) ReadFiles(glob string, found []string) error {
	l := v.pass.playRun.lockstep
	if l == nil {
		return nil
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	if !l.followed || len(l.fetched) == 0 {
		return nil
	}
	for _, file := range found {
		f, fetched := l.fetched[path.Clean(file)]
		if !fetched || !f.at.before(l.now) {
			continue
		}
		later := slices.IndexFunc(l.batch.hosts, func(h *host) bool {
			return h.waitsIn == l.batch && wouldFind(glob, file, f.host, h.name)
		})
		if later >= 0 {
			return jinja.Unknowable{
				Message: fmt.Sprintf(
					"this play fetches files that match %s, and has not done so from %s, which is in a later wave; "+
						"fetch them in an earlier play",
					glob,
					l.batch.hosts[later].name,
				),
			}.Err()
		}
	}
	return nil
}

// wouldFind guesses whether a glob that has found one host's file would find another's. Only its last part can vary.
func wouldFind(glob, file, host, other string) bool {
	pattern := path.Base(glob)
	dir, name := path.Split(file)
	switch {
	case !strings.ContainsAny(pattern, "*?["):
		return false
	case strings.Contains(name, host):
		matched, _ := path.Match(strings.ReplaceAll(pattern, "[!", "[^"), strings.Replace(name, host, other, 1))
		return matched
	}
	return !slices.Contains(strings.Split(dir, "/"), host)
}
