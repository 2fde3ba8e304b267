package templates

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/edits"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// versionsOf lists what decides a template's run, but for its project, whose files a launch takes from its why-run.
func versionsOf(all *apiv1.Definitions, t *apiv1.Template) map[string]string {
	versions := map[string]string{ownerOf(t): t.GetVersion()}
	var variables []*apiv1.Variable
	for _, name := range t.GetGroups() {
		group := find(all.GetGroups(), name)
		versions[KindGroup+" "+name] = group.GetVersion()
		variables = append(variables, group.GetVariables()...)
	}
	var credentials []*apiv1.Credential
	for _, name := range t.GetCredentials() {
		credentials = append(credentials, find(all.GetCredentials(), name))
	}
	for _, name := range slices.Concat(t.GetCredentials(), storesNamedBy(variables, credentials...)) {
		versions[KindCredential+" "+name] = find(all.GetCredentials(), name).GetVersion()
	}
	return versions
}

// checkUnchanged refuses a launch that would run something else than its caller has seen, or than its why-run tried.
// WhyRun is nil if there was none. Launch lacks its answers if the request only checks.
func (s *Service) checkUnchanged(
	ctx context.Context,
	request *apiv1.LaunchTemplateRequest,
	whyRun *apiv1.Rollout,
	launch *apiv1.Launch,
	options *apiv1.RunOptions,
) error {
	problem := "this is not what the why-run tried"
	seen := whyRun.GetLaunch().GetVersions()
	if whyRun == nil {
		problem = "the template has changed since you read it"
		seen = map[string]string{KindTemplate + " " + request.GetName(): request.GetVersion()}
	}
	changes, states, err := s.editsSince(ctx, seen, launch.GetVersions())
	if err != nil {
		return err
	}
	if whyRun != nil {
		if len(seen) == 0 {
			changes = append(changes, "the why-run is older than the server's record of changes")
		}
		hosts, err := s.rollouts.HostChanges(ctx, whyRun, options)
		if err != nil {
			return err
		}
		for _, change := range hosts {
			changes = append(changes, change.Text)
			states = append(states, change.State)
		}
		if request.GetCompareAnswers() && !request.GetCheck() {
			changes = append(changes, answerChanges(whyRun.GetLaunch(), launch)...)
		}
	}
	current := authz.Hash(strings.Join(slices.Concat(states, changes), "\n"))[:12]
	if len(changes) == 0 || current == request.GetAcceptChanges() {
		return nil
	}
	return edits.Refuse(&apiv1.Conflict{Current: current, Changes: changes}, problem,
		"try a why-run, or launch it as it is now with --accept-changes "+current)
}

// editsSince lists the edits that bear on a run. The states differ after each further edit of the same definitions.
func (s *Service) editsSince(
	ctx context.Context, seen, used map[string]string,
) (changes, states []string, err error) {
	for _, owner := range slices.Sorted(maps.Keys(used)) {
		if seen[owner] == "" {
			continue // That it is used now is an edit of the template.
		}
		kind, name, _ := strings.Cut(owner, " ")
		history, err := loadHistory(ctx, s.store.Reader, kind, name)
		if err != nil {
			return nil, nil, err
		}
		for _, change := range history.Since(seen[owner]) {
			if !change.Inert {
				changes = append(changes, owner+": "+change.Text)
				states = append(states, history.Version)
			}
		}
	}
	return changes, states, nil
}

// answerChanges cannot compare secret answers, since none is kept.
func answerChanges(tried, launch *apiv1.Launch) (changes []string) {
	before := shownAnswers(tried)
	after := shownAnswers(launch)
	either := maps.Clone(before)
	maps.Copy(either, after)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		if before[name] != after[name] {
			changes = append(changes,
				fmt.Sprintf("the answer to %s: %.200s → %.200s", name, cmp.Or(before[name], "none"),
					cmp.Or(after[name], "none")))
		}
	}
	return changes
}

func shownAnswers(launch *apiv1.Launch) map[string]string {
	shown := map[string]string{}
	for name, text := range launch.GetAnswers() {
		shown[name] = fmt.Sprintf("%q", text)
	}
	for _, name := range launch.GetSecretAnswers() {
		shown[name] = "a secret"
	}
	return shown
}
