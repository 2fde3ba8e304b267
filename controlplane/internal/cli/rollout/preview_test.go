package rollout

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func previewedPlays() []*previewedPlay {
	var web []string
	for i := range 300 {
		web = append(web, fmt.Sprintf("web%03d", i+1))
	}
	return []*previewedPlay{
		{Play: &apiv1.Play{Name: "Announce", Whole: true}, Waves: []*apiv1.PreviewWave{{Hosts: []string{"localhost"}}}},
		{
			Play:  &apiv1.Play{Name: "Upgrade"},
			Waves: []*apiv1.PreviewWave{{Hosts: web[:2]}, {Hosts: web[2:], Held: web[299:]}},
		},
		{Play: &apiv1.Play{Name: "New\x1b[2J", Provisional: true}},
	}
}

func TestAPreviewShortensLongListsButKeepsTheHeld(t *testing.T) {
	wantText(t, previewText(previewedPlays(), false), `
play 1 of 3: Announce
  runs whole, with no approval, soak or gate
  wave 1 of 1, 1 host: localhost

play 2 of 3: Upgrade
  wave 1 of 2, 2 hosts: web001 web002
  wave 2 of 2, 298 hosts: web003 web004 web005 web006 web007 web008 web009 web010 web011 web012
      web013 web014 and 286 more
    held now: web300

play 3 of 3: "New\x1b[2J"
  an earlier play may still change its hosts
  no hosts yet

Nothing was started. Add --hosts, or --output json, to list every host.
`)
}

func TestAPreviewCanListEveryHost(t *testing.T) {
	text := previewText(previewedPlays(), true)
	if count := strings.Count(text, " web"); count != 301 || strings.Contains(text, "--hosts") {
		t.Errorf("want 300 hosts and one held, got %d:\n%s", count, text)
	}
	for line := range strings.SplitSeq(text, "\n") {
		if len(line) > previewWidth {
			t.Errorf("too long: %s", line)
		}
	}

	r, out := capturedCommands()
	r.format.JSON = true
	api := &fakeRollouts{}
	api.plays.replies = previewedPlays()
	mustSucceed(t, r.preview(t.Context(), api, nil, false))
	var shown struct {
		Plays []struct{ Waves []struct{ Hosts []string } }
	}
	mustSucceed(t, json.Unmarshal([]byte(out.String()), &shown))
	if len(shown.Plays) != 3 || len(shown.Plays[1].Waves[1].Hosts) != 298 {
		t.Errorf("hosts are missing from %s", out)
	}
}

func TestAPreviewOfABrokenProjectIsBadInput(t *testing.T) {
	r, out := capturedCommands()
	api := &fakeRollouts{}
	api.plays.replies = previewedPlays()
	api.plays.err = status.Error(codes.InvalidArgument, "site.yml:3:5: no such module")
	end, _ := errors.AsType[command.Error](r.preview(t.Context(), api, nil, false))
	wantText(t, fmt.Sprintf("%d %s%s", end.Code, end.Error(), out), "4 site.yml:3:5: no such module")
}

func TestRolloutFlagsThatMakeNoSenseAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"start site.yml --preview --follow": "nothing to --follow",
		"start site.yml --hosts":            "use --limit",
		"files r1 --to=":                    "--to needs a directory",
	} {
		root := Command(&command.App{})
		root.SilenceErrors = true
		root.SilenceUsage = true
		root.SetArgs(strings.Fields(args))
		end, _ := errors.AsType[command.Error](root.Execute())
		if end.Code != command.ExitUsage || !strings.Contains(end.Error(), want) {
			t.Errorf("%s: got %v, want a usage error with %q", args, end, want)
		}
	}
}
