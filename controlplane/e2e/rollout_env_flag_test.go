package e2e

import "testing"

func TestTheEnvFlagPassesOnlyTheVariablesThatItNames(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a", map[string]string{
		"site.yml": webPlay + noteTask("{{ lookup('env', 'RELEASE') }}-{{ lookup('env', 'NEVER_SET') }}-end"),
	})
	f.env = append(f.env, "RELEASE=v42-9c1e")

	withheld := f.rollout(2, "start", "site.yml", "--follow")
	wantAll(t, withheld, "--env RELEASE")
	wantNone(t, withheld, "9c1e")
	f.wantOut("a", "")

	f.rollout(0, "start", "site.yml", "--env", "RELEASE", "--follow")
	f.wantOut("a", "v42-9c1e--end")

	wantAll(t, f.rollout(2, "start", "site.yml", "--env", "NEVER_SET"), "--env NEVER_SET: no such variable")
	refused := f.rollout(2, "schedule", "add", "@daily", "site.yml", "--env", "RELEASE=v43-77ab")
	wantAll(t, refused, "name and no value")
	wantNone(t, refused, "77ab")
	wantAll(t, f.run(0, "muster", "__complete", "rollout", "start", "--env", "REL"), "RELEASE\n")
}
