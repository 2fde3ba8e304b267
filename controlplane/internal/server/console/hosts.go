package console

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	hostRows = 100
	// mostNamed is how many hosts a map has room to name.
	mostNamed = 60
	// shortestGeneralised keeps a host called "a" from changing the words of its message.
	shortestGeneralised = 3
)

// hostWords are the states that the console tells apart, in the order of a legend.
var hostWords = []string{
	"failed",
	"unreachable",
	"failing",
	"running",
	"paused",
	"changed",
	"would change",
	"succeeded",
	"rolled back",
	"not rolled back",
	"held",
	"missed",
	"pending",
}

type host struct {
	*apiv1.RolloutHost
	word string
}

type hostList []host

func (v *visit) hosts(r watched) (all hostList, err error) {
	words := map[apiv1.HostState]string{}
	for more := true; more; {
		page, err := v.rollouts.ListRolloutHosts(v.ctx,
			&apiv1.ListRolloutHostsRequest{Id: r.GetId(), Offset: uint32(len(all))})
		if err != nil {
			return nil, err
		}
		for _, h := range page.GetHosts() {
			if words[h.GetState()] == "" {
				words[h.GetState()] = stateWords(h.GetState())
			}
			all = append(all, host{h, r.hostWord(h, words[h.GetState()])})
		}
		more = len(page.GetHosts()) == rollout.PageRows
	}
	return all, nil
}

// hostWord is more exact than the word for a host's state, where it can be.
func (r watched) hostWord(h *apiv1.RolloutHost, state string) string {
	switch {
	case state == "running" && h.GetMessage() != "": // A rescue may yet save it.
		return "failing"
	case rolloutview.HostPaused(r.Rollout, h):
		return "paused"
	case state == "succeeded" && h.GetUpdated() > 0:
		return either(r.GetPredicted(), "would change", "changed")
	case (state == "missed" || state == "held") && r.layout.Place(h.GetWave()).Rollback:
		return "not rolled back"
	}
	return state
}

// leftHosts reports whether a rollout has ended with a host that did not succeed.
// Plays share hosts, so the waves' counts cannot always tell, and then it reads the hosts.
func (v *visit) leftHosts(r *apiv1.Rollout) (bool, error) {
	if !ended(r) {
		return false, nil
	}
	if slices.ContainsFunc(r.GetWaves(), func(w *apiv1.Wave) bool { return w.GetFailed()+w.GetHeld() > 0 }) {
		return true, nil
	}
	if r.GetState() == apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED {
		return false, nil
	}
	left := func(h *apiv1.RolloutHost) bool { return h.GetState() != apiv1.HostState_HOST_STATE_SUCCEEDED }
	for offset := uint32(0); ; offset += rollout.PageRows {
		page, err := v.rollouts.ListRolloutHosts(v.ctx, &apiv1.ListRolloutHostsRequest{Id: r.GetId(), Offset: offset})
		if slices.ContainsFunc(page.GetHosts(), left) {
			return true, nil
		}
		if err != nil || len(page.GetHosts()) < rollout.PageRows {
			return false, err
		}
	}
}

func (l hostList) counts() map[string]int {
	counts := map[string]int{}
	for _, h := range l {
		counts[h.word]++
	}
	return counts
}

func (l hostList) byWave() map[int]hostList {
	waves := map[int]hostList{}
	for _, h := range l {
		waves[int(h.GetWave())] = append(waves[int(h.GetWave())], h)
	}
	return waves
}

// states gives each host's place in hostWords, as one digit.
func (l hostList) states() string {
	var digits []byte
	for _, h := range l {
		digits = strconv.AppendInt(digits, int64(max(0, slices.Index(hostWords, h.word))), 36)
	}
	return string(digits)
}

func (l hostList) names() []string {
	names := make([]string, len(l))
	for i, h := range l {
		names[i] = h.GetName()
	}
	return names
}

// density chooses the size of a map's cells.
func (l hostList) density() string {
	switch {
	case len(l) <= mostNamed:
		return "named"
	case len(l) <= 1500:
		return "roomy"
	}
	return "dense"
}

// cause is a host's failure without its own name, so that like failures are equal.
func (h host) cause() string {
	if h.word == "held" {
		return ""
	} else if len(h.GetName()) < shortestGeneralised {
		return h.GetMessage()
	}
	return strings.ReplaceAll(h.GetMessage(), h.GetName(), "‹host›")
}

type failure struct {
	cause string
	hosts hostList
}

// failures puts the most common first.
func (l hostList) failures() (all []*failure) {
	byCause := map[string]*failure{}
	for _, h := range l {
		if cause := h.cause(); cause != "" {
			if byCause[cause] == nil {
				byCause[cause] = &failure{cause: cause}
				all = append(all, byCause[cause])
			}
			byCause[cause].hosts = append(byCause[cause].hosts, h)
		}
	}
	slices.SortStableFunc(all, func(a, b *failure) int { return cmp.Compare(len(b.hosts), len(a.hosts)) })
	return all
}

func (v *visit) listHosts() error {
	r, err := v.watch()
	if err != nil {
		return err
	}
	all, err := v.hosts(r)
	if err != nil {
		return err
	}
	state := v.query.Get("state")
	text := strings.TrimSpace(v.query.Get("q"))
	like := ""
	if i := slices.IndexFunc(all, func(h host) bool { return h.GetName() == v.query.Get("like") }); i >= 0 {
		like = all[i].cause()
	}
	shown, w := paged(v, slices.DeleteFunc(all, func(h host) bool {
		return state != "" && h.word != state || !holds(h.GetName()+" "+h.GetMessage(), text) ||
			like != "" && h.cause() != like
	}), hostRows)
	return v.render(hostsPage(v, r, shown, w))
}
