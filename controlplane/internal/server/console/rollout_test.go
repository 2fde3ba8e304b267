package console

import (
	"context"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview/viewtest"
	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// oneRollout is an API that knows no other.
type oneRollout struct {
	apiv1.RolloutServiceClient
	rollout  *apiv1.Rollout
	hosts    []*apiv1.RolloutHost
	approval *apiv1.ApproveRolloutRequest
}

func serving(rollout *apiv1.Rollout, hosts []*apiv1.RolloutHost) *oneRollout {
	return &oneRollout{rollout: rollout, hosts: hosts}
}

func (o *oneRollout) GetRollout(
	context.Context, *apiv1.GetRolloutRequest, ...grpc.CallOption,
) (*apiv1.GetRolloutResponse, error) {
	return &apiv1.GetRolloutResponse{Rollout: o.rollout}, nil
}

func (o *oneRollout) ListRolloutHosts(
	context.Context, *apiv1.ListRolloutHostsRequest, ...grpc.CallOption,
) (*apiv1.ListRolloutHostsResponse, error) {
	return &apiv1.ListRolloutHostsResponse{Hosts: o.hosts}, nil
}

func (o *oneRollout) ListRolloutLog(
	context.Context, *apiv1.ListRolloutLogRequest, ...grpc.CallOption,
) (*apiv1.ListRolloutLogResponse, error) {
	return &apiv1.ListRolloutLogResponse{Before: 1, Ended: true}, nil
}

func (o *oneRollout) ApproveRollout(
	_ context.Context, request *apiv1.ApproveRolloutRequest, _ ...grpc.CallOption,
) (*apiv1.ApproveRolloutResponse, error) {
	o.approval = request
	return &apiv1.ApproveRolloutResponse{}, nil
}

func (o *oneRollout) visit(role authz.Role, address string) (*visit, *httptest.ResponseRecorder) {
	request := httptest.NewRequest(http.MethodGet, address, nil)
	request.SetPathValue("id", o.rollout.GetId())
	response := httptest.NewRecorder()
	return &visit{
		console: &console{rollouts: o}, w: response, r: request, ctx: request.Context(), query: request.URL.Query(),
		caller: authz.Caller{Name: "ada", Role: role}, status: http.StatusOK,
	}, response
}

func (o *oneRollout) page(t *testing.T, role authz.Role, handle func(*visit) error) string {
	t.Helper()
	v, response := o.visit(role, "/")
	if err := handle(v); err != nil {
		t.Fatal(err)
	}
	return response.Body.String()
}

// words returns the text of a page.
func (o *oneRollout) words(t *testing.T, role authz.Role, handle func(*visit) error) string {
	t.Helper()
	text := regexp.MustCompile(`<[^>]*>`).ReplaceAllString(o.page(t, role, handle), " ")
	return strings.Join(strings.Fields(html.UnescapeString(text)), " ")
}

func wantInOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		_, rest, found = strings.Cut(rest, part)
		if !found {
			t.Fatalf("%q is missing, or out of order, in:\n%s", part, text)
		}
	}
}

func wantNone(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("unwanted %q in:\n%s", part, text)
		}
	}
}

func TestWavesAreGroupedByPlay(t *testing.T) {
	api := serving(viewtest.ThreePlays())
	wantInOrder(t, api.words(t, authz.Operator, (*visit).showRollout),
		"play 2 of 3, wave 2 of 3", viewtest.Question, "Approve the rest of this play", "Approve and go on",
		"play 1 of 3 Check runs whole Wave 1 passed 4 hosts 4 succeeded web4",
		"play 2 of 3 Upgrade Wave 1", "web1", "olga approved "+viewtest.Question,
		"Wave 2 awaiting approval", "approved by ben", "web2", "Wave 3 pending",
		"play 3 of 3 Verify forecast Wave 1", "Wave 2",
		"Kept files 3 files, 1.5 KiB", "muster rollout files r1 --to DIR")
	wantInOrder(t, api.words(t, authz.Viewer, (*visit).listHosts), viewtest.Question, "web1 pending play 2, wave 1")
	wantNone(t, api.words(t, authz.Viewer, (*visit).showRollout), "Approve")

	api.rollout.Waves[4].Changed = 1
	wantInOrder(t, outcome(api.rollout), "play 2 of 3, wave 2 of 3, at least 1 changed")
	api.rollout.CurrentWave = 3
	text := api.words(t, authz.Operator, (*visit).showRollout)
	wantInOrder(t, text, "Approve play 2, wave 3")
	wantNone(t, text, "Approve the rest")
}

func TestARolloutWithoutPlaysHasOnlyWaves(t *testing.T) {
	text := serving(viewtest.WithoutPlays()).words(t, authz.Operator, (*visit).showRollout)
	wantInOrder(t, text, "Wave 1 failed 1 host web1", "Wave 2 not run", "Rollback running")
	wantNone(t, text, "play", "Kept files")
}

func TestPlaysAndPromptsStayText(t *testing.T) {
	const markup = "<b>bold</b>"
	api := serving(viewtest.ThreePlays())
	api.rollout.Plays[1].Name = markup
	api.rollout.Plays[1].RestApprovedBy = markup
	api.rollout.Waves[1].Prompts[0] = &apiv1.Prompt{Text: markup, ApprovedBy: markup}
	api.rollout.Waves[2].Prompts[0] = &apiv1.Prompt{Id: `">` + markup, Text: markup}
	page := api.page(t, authz.Operator, (*visit).showRollout)
	wantNone(t, page, "<b>")
	if count := strings.Count(page, html.EscapeString(markup)); count != 5 {
		t.Errorf("the text is shown %d times, want 5", count)
	}
}

func TestAnApprovalGoesOnlyToWhatThePageShowed(t *testing.T) {
	api := serving(viewtest.ThreePlays())
	page := api.page(t, authz.Operator, (*visit).showRollout)
	address := regexp.MustCompile(`action="([^"]*/approve[^"]*)"`).FindStringSubmatch(page)[1]
	v, _ := api.visit(authz.Operator, address)
	v.r.PostForm = url.Values{"rest": {"true"}}
	if err := v.approve(); err != nil || !api.approval.GetRest() {
		t.Fatalf("got %v and the request %v", err, api.approval)
	}

	api.approval = nil
	api.rollout.Waves[2].Prompts = append(api.rollout.Waves[2].Prompts,
		&apiv1.Prompt{Id: "p3", Text: "Drop the table?"})
	if err := v.approve(); !strings.Contains(v.problem, "has moved on") || api.approval != nil {
		t.Errorf("got %v and the request %v", err, api.approval)
	}
}

func TestRetryIsOfferedByHostsAndNotBySums(t *testing.T) {
	api := serving(viewtest.ThreePlays())
	api.rollout.State = apiv1.RolloutState_ROLLOUT_STATE_CANCELLED
	api.rollout.Finished = timestamppb.Now()
	// The waves count five successes among its four hosts.
	wantInOrder(t, api.words(t, authz.Operator, (*visit).showRollout), "Retry the rest")
	for _, h := range api.hosts {
		h.State = apiv1.HostState_HOST_STATE_SUCCEEDED
	}
	wantNone(t, api.words(t, authz.Operator, (*visit).showRollout), "Retry the rest")
}

func TestAStoppedRolloutDoesNotOfferToGoOn(t *testing.T) {
	api := serving(viewtest.ThreePlays())
	api.rollout.State = apiv1.RolloutState_ROLLOUT_STATE_PAUSED
	api.rollout.Paused = true
	api.rollout.Stopped = true
	api.rollout.Policy.RollbackPlaybook = "undo.yml"
	text := api.words(t, authz.Operator, (*visit).showRollout)
	wantInOrder(t, text, "Cancel and roll back", "End as failed", "can go no further", "Wave 3 not run")
	wantNone(t, text, "Resume")
}
