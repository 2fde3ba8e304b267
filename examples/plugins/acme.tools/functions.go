package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/musterfleet/muster/plugins/sdk"
)

type slugArgs struct {
	Separator string `arg:"separator" default:"-" doc:"What joins the words."`
}

func slug(_ context.Context, text string, args slugArgs) (string, error) {
	return strings.Join(strings.Fields(strings.ToLower(text)), args.Separator), nil
}

func privileged(_ context.Context, port int, _ struct{}) (bool, error) { return port < 1024, nil }

func credential(ctx context.Context, scope *sdk.Scope, names []string, _ struct{}) (found []string, _ error) {
	for _, name := range names {
		secret, ok := os.LookupEnv("ACME_" + strings.ToUpper(name))
		if !ok {
			return nil, fmt.Errorf("there is no credential %q", name)
		}
		if err := scope.RegisterSecret(ctx, secret); err != nil {
			return nil, err
		}
		found = append(found, secret)
	}
	return found, nil
}

func slugFilter() sdk.Feature {
	return sdk.NewFilter("slug", slug, sdk.Doc{
		Summary:  "Join the words of a text in lower case.",
		Examples: `- debug: {msg: "{{ 'Front Door' | acme.tools.slug('_') }}"}`,
	})
}

func portTest() sdk.Feature {
	return sdk.NewTest("privileged", privileged, sdk.Doc{
		Summary:  "Tell whether only root may listen on a port.",
		Examples: `- assert: {that: 80 is acme.tools.privileged}`,
	})
}

func credentialLookup() sdk.Feature {
	return sdk.NewLookup("credential", credential, sdk.Doc{
		Summary:  "Read ACME_NAME from the environment, as a secret.",
		Examples: `- set_fact: {password: "{{ lookup('acme.tools.credential', 'database') }}"}`,
	})
}
