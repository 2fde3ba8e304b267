package runner

import (
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/mask"
)

// registerLogins makes secrets of what opens the vaults and a secret store. It does not wait for a lookup
// to log in: local tasks inherit the environment, so the facts that are gathered and cached first hold it.
func (r Request) registerLogins() {
	for _, identity := range r.Keyring.Identities {
		r.Secrets.AddNamed("the vault password", string(identity.Password))
	}
	isNoLetter := func(r rune) bool { return !unicode.IsLetter(r) }
	for _, prefix := range []string{"VAULT_", "BAO_"} {
		for _, name := range []string{"TOKEN", "SECRET_ID", "JWT"} {
			login := os.Getenv(prefix + name)
			// A development store's token is often "root", which a run that never asks the store must go on showing.
			if !mask.IsOrdinary(login) || strings.ContainsFunc(login, isNoLetter) {
				r.Secrets.AddNamed(prefix+name, login)
			}
		}
	}
}

// vaultPlaces says where the run may come to read files of variables and tasks.
func (r Request) vaultPlaces() project.Places {
	places := project.Places{Playbooks: r.Playbooks}
	if len(r.Playbooks) == 0 {
		return places
	}
	places.Inventories = r.Inventories
	for _, inventory := range r.Inventories {
		for _, dir := range []string{inventory, filepath.Dir(inventory)} {
			places.Dirs = append(places.Dirs, filepath.Join(dir, "group_vars"), filepath.Join(dir, "host_vars"))
		}
	}
	places.Dirs = append(places.Dirs, r.RolesPath...)
	for _, dir := range r.CollectionsPath {
		places.Dirs = append(places.Dirs, filepath.Join(dir, "ansible_collections"))
	}
	// An ansible.cfg above the playbook marks the top of its project.
	top := filepath.Dir(r.Settings.File)
	first, err := filepath.Abs(r.Playbooks[0])
	if err == nil && filepath.Base(r.Settings.File) == "ansible.cfg" && strings.HasPrefix(first, top+"/") {
		places.Dirs = append(places.Dirs, top)
	}
	return places
}

// warnOfWeakPasswords warns once in a session. The caller holds s.emitting.
func (s *Session) warnOfWeakPasswords() {
	names, found := s.request.Secrets.Weak()
	if s.warnedWeak || !found {
		return
	}
	s.warnedWeak = true
	// As a name: the secret may be one of the warning's own words, which masking would give away.
	s.request.Sink.Emit(event.Message{Level: event.Warning, Text: s.request.Secrets.Name(weakWarning(names))})
}

func weakWarning(names []string) string {
	where := strings.Join(names, ", ")
	if where == "" {
		where = "given by a secrets file, a flag or a task"
	}
	return "a password is weak (" + where + "): a short or ordinary value is masked as a whole word in free text " +
		"but not in names and keys; change it, or if it is no secret, list its vaulted variable in public_variables"
}
