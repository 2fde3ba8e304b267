package playbook

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/value"
)

// registerHeaderCredentials registers the values of the `headers` argument whose names say that they are credentials.
func registerHeaderCredentials(args *value.Map, secrets jinja.Secrets) {
	for name, v := range args.Map("headers").All() {
		text, literal := value.AsText(v)
		name = strings.ToLower(name)
		if !literal ||
			!slices.ContainsFunc([]string{"authorization", "cookie", "key", "password", "secret", "token"},
				func(word string) bool { return strings.HasSuffix(name, word) }) {
			continue
		}
		if _, credential, found := strings.Cut(string(text), " "); found && strings.HasSuffix(name, "authorization") {
			text = value.Text(credential) // The scheme is no secret.
		}
		secrets.AddImplicit(string(text))
	}
}
