package templates

import (
	"encoding/json"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func TestWhatAHostSaysStaysTextInAChat(t *testing.T) {
	a := announcement{
		Text:    "site: waiting for <!channel> https://muster/r",
		URL:     "https://muster/r",
		Rollout: "r",
		Reason:  "[a link](https://elsewhere) " + strings.Repeat("é", 5000),
	}
	var slack struct {
		Text   string
		Blocks []struct{ Text struct{ Type, Text string } }
	}
	sent, _ := json.Marshal(a.in(FormatSlack))
	if err := json.Unmarshal(sent, &slack); err != nil || slack.Text != "site: waiting for &lt;!channel&gt;" {
		t.Fatalf("got %s and %v", sent, err)
	}
	for _, block := range slack.Blocks {
		text := block.Text
		if len([]rune(text.Text)) > 3000 || text.Type != "plain_text" && text.Text != "<https://muster/r|Open rollout r>" {
			t.Errorf("Slack is sent %.100v", text)
		}
	}
	sent, _ = json.Marshal(a.in(FormatTeams))
	if card := string(sent); strings.Contains(card, `"TextBlock"`) || !strings.Contains(card, `{"text":"[a link]`) {
		t.Errorf("Teams is sent %.500s", card)
	}
}

func TestAnEndIsAnnouncedWithTheLastWaveThatBegan(t *testing.T) {
	begun := &apiv1.Wave{Started: timestamppb.Now()}
	rollback := &apiv1.Wave{Started: timestamppb.Now(), Rollback: true}
	for _, c := range []struct {
		event         string
		waves         []*apiv1.Wave
		current, want uint32
		place         string
	}{
		{rollout.EventEnded, []*apiv1.Wave{begun, begun, {}, rollback}, 3, 2, "rollback after wave 2 of 3"},
		{rollout.EventStalled, []*apiv1.Wave{begun, {}, rollback}, 2, 1, "rollback after wave 1 of 2"},
		{rollout.EventEnded, []*apiv1.Wave{begun, {}}, 1, 1, "wave 1 of 2"},
		{rollout.EventApproval, []*apiv1.Wave{begun, {}}, 1, 2, "wave 2 of 2"},
		{rollout.EventEnded, nil, 0, 0, ""},
	} {
		r := &apiv1.Rollout{Plays: []*apiv1.Play{{}}, Waves: c.waves, CurrentWave: c.current}
		if wave, place := reached(c.event, r); wave != c.want || place != c.place {
			t.Errorf("want %d and %q, got %d and %q", c.want, c.place, wave, place)
		}
	}
}
