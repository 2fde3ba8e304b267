package templates

import (
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	"github.com/musterfleet/muster/controlplane/internal/server/templates/gitsrc"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// RunCredentials are the kinds of credential that a template can give its runs.
var RunCredentials = []string{
	templateinput.SSHKey,
	templateinput.SSHPassword,
	templateinput.BecomePassword,
	templateinput.VaultPassword,
	templateinput.SecretStore,
}

// reference is one definition's use of another.
type reference struct {
	kind, name string
	// fits lists the kinds of credential that will do.
	fits []string
}

func referencesOf(d Definition) (all []reference) {
	add := func(kind string, fits []string, names ...string) {
		for _, name := range names {
			all = append(all, reference{kind, name, fits})
		}
	}
	switch d := d.(type) {
	case *apiv1.Credential:
		add(KindCredential, []string{templateinput.SecretStore}, storesNamedBy(nil, d)...)
	case *apiv1.VariableGroup:
		add(KindCredential, []string{templateinput.SecretStore}, storesNamedBy(d.GetVariables())...)
	case *apiv1.Project:
		fits := templateinput.SSHKey
		if gitsrc.IsHTTP(d.GetGit()) {
			fits = templateinput.GitToken
		}
		if d.GetCredential() != "" {
			add(KindCredential, []string{fits}, d.GetCredential())
		}
	case *apiv1.Template:
		add(KindProject, nil, d.GetProject())
		add(KindGroup, nil, d.GetGroups()...)
		add(KindCredential, RunCredentials, d.GetCredentials()...)
		if d.GetWebhook() != "" {
			add(KindCredential, []string{templateinput.WebhookSecret}, d.GetWebhook())
		}
		for _, n := range d.GetNotifications() {
			if n.GetCredential() != "" {
				add(KindCredential, []string{templateinput.WebhookSecret}, n.GetCredential())
			}
		}
	}
	return all
}

// UsersOf lists the definitions that name one.
func UsersOf(all *apiv1.Definitions, kind, name string) []Definition {
	return slices.DeleteFunc(Each(all), func(d Definition) bool {
		return !slices.ContainsFunc(referencesOf(d), func(r reference) bool { return r.kind == kind && r.name == name })
	})
}

func checkReferences(all *apiv1.Definitions) error {
	names := map[string][]string{}
	for _, d := range Each(all) {
		names[KindOf(d)] = append(names[KindOf(d)], d.GetName())
	}
	for _, d := range Each(all) {
		for _, r := range referencesOf(d) {
			if !slices.Contains(names[r.kind], r.name) {
				return invalid("%s: there is no %s called %.64q%s", ownerOf(d), r.kind, r.name,
					didYouMean(r.name, names[r.kind]))
			}
			kind := find(all.GetCredentials(), r.name).GetKind()
			if r.kind == KindCredential && !slices.Contains(r.fits, kind) {
				return invalid("%s: the credential %s is of the kind %s, and this takes %s", ownerOf(d), r.name, kind,
					strings.Join(r.fits, " or "))
			}
		}
	}
	for _, c := range all.GetCredentials() {
		if c.GetKind() == templateinput.SecretStore && c.GetStore() == nil {
			return invalid("%s: a secret_store needs the store's address", ownerOf(c))
		}
	}
	for _, t := range all.GetTemplates() {
		counts := map[string]int{}
		for _, name := range t.GetCredentials() {
			counts[find(all.GetCredentials(), name).GetKind()]++
		}
		if counts[templateinput.SSHPassword] > 1 || counts[templateinput.BecomePassword] > 1 {
			return invalid("%s: a run can use only one SSH password and one become password", ownerOf(t))
		}
		if counts[templateinput.SecretStore] > 1 {
			return invalid("%s: a run's lookup can use only one secret store", ownerOf(t))
		}
	}
	return nil
}

func didYouMean(word string, candidates []string) string {
	if closest, found := suggest.Closest(word, candidates); found {
		return fmt.Sprintf("; did you mean %q?", closest)
	}
	return ""
}
