package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// description is a rollout as `show` prints it. Each part ends its last line, or is empty.
type description struct {
	*apiv1.Rollout
	layout rolloutview.Layout
}

func describeRollout(state *apiv1.Rollout, hosts []*apiv1.RolloutHost, everyHost bool) string {
	d := description{state, rolloutview.Arrange(state)}
	parts := []string{
		d.facts(), d.reason(), d.waits(), d.nextStep(), d.waves(), d.prompts(), d.gates(), d.gateWarnings(),
		d.hosts(hosts, everyHost),
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	return strings.Join(parts, "\n")
}

func tableText(rows [][]string) string {
	var text strings.Builder
	_ = remote.WriteTable(&text, rows) // A Builder takes all.
	return text.String()
}

// headedTable is empty if there is only the heading.
func headedTable(rows [][]string) string {
	if len(rows) == 1 {
		return ""
	}
	return tableText(rows)
}

func (d description) facts() string {
	var reached, files string
	if len(d.GetPlays()) > 0 {
		reached = d.layout.Place(d.GetCurrentWave()).String()
	}
	if d.GetKeptFiles() > 0 {
		kept := rolloutview.Files(int(d.GetKeptFiles()), d.GetKeptBytes())
		files = fmt.Sprintf("%s; download with `%s`", kept, rolloutview.DownloadCommand(d.Rollout))
	}
	launch := d.GetLaunch()
	rows := [][]string{
		{"rollout", d.GetId()},
		{"name", d.GetName()},
		{"team", d.GetTeam()},
		{"state", stateCell(d.GetState())},
		{"reached", reached},
		{"started", remote.TimeCell(d.GetCreated()) + " by " + d.GetStartedBy()},
		{"ended", remote.TimeCell(d.GetFinished())},
		{"retry of", d.GetRetryOf()},
		{"retried by", d.GetRetriedBy()},
		{"schedule", d.GetScheduleId()},
		{"template", launch.GetTemplate()},
		{"project", launch.GetProject()},
		{"commit", launch.GetCommit()},
		{"answers", remote.LabelsCell(launch.GetAnswers())},
		{"kept", files},
	}
	return tableText(slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))
}

func (d description) reason() string {
	reason := rolloutview.Reason(d.Rollout)
	if reason == "" {
		return ""
	}
	return report.Neutralise(reason) + "\n"
}

// waits names the tasks that are taking their time, and a pause that is to come.
func (d description) waits() string {
	var text strings.Builder
	for _, wait := range d.GetWaits() {
		fmt.Fprintf(&text, "Waiting for %s.\n", remote.Printable(rolloutview.Wait(wait, time.Now())))
	}
	if by := d.GetPauseAfterWaveBy(); by != "" {
		fmt.Fprintf(&text, "It pauses after this wave, as %s has asked.\n", remote.Printable(by))
	}
	return text.String()
}

// approvalFlags name what waits for approval now, so that the command does nothing once that has changed.
func (d description) approvalFlags(prompt *apiv1.Prompt) string {
	place := d.layout.Place(d.GetCurrentWave())
	switch {
	case prompt != nil:
		return fmt.Sprintf("--prompt %.8s", prompt.GetId())
	case place.Plays > 1:
		return fmt.Sprintf("--play %d --wave %d", place.Play, place.Wave)
	}
	return fmt.Sprintf("--wave %d", place.Wave)
}

// nextStep gives the open prompt, and the commands that a waiting rollout would take.
func (d description) nextStep() string {
	var text strings.Builder
	prompt := rolloutview.OpenPrompt(d.Rollout)
	if prompt != nil {
		// The indent keeps a project's words from passing for muster's own.
		question := report.Neutralise(strings.TrimSpace(prompt.GetText()))
		fmt.Fprintf(&text, "A task asks:\n  %s\n", strings.ReplaceAll(question, "\n", "\n  "))
	}
	if rolloutview.AwaitsApproval(d.Rollout) && len(d.GetPlays()) > 0 {
		fmt.Fprintf(&text, "`muster rollout approve %s %s` lets the wave %s", d.GetId(), d.approvalFlags(prompt),
			remote.Either(prompt != nil, "go on", "begin"))
		if rolloutview.CanApproveRest(d.Rollout) {
			text.WriteString("; --rest also approves the rest of the play")
		}
		text.WriteString(".\n")
	}
	if rolloutview.ResumeFails(d.Rollout) {
		fmt.Fprintf(&text, "It can go no further: `muster rollout resume %s` ends it as failed.\n", d.GetId())
		if d.GetPolicy().GetRollbackPlaybook() != "" {
			fmt.Fprintf(&text, "`muster rollout cancel %s --rollback` rolls it back.\n", d.GetId())
		}
	}
	return text.String()
}

// waves is one table, so that its columns line up, with each play's heading between the rows.
func (d description) waves() string {
	rows := [][]string{
		{"WAVE", "STATE", "HOSTS", "SUCCEEDED", "CHANGED", "FAILED", "HELD", "SOAKS UNTIL", "APPROVED BY"},
	}
	for i, wave := range d.GetWaves() {
		number := fmt.Sprint(d.layout.Place(uint32(i)).Wave)
		if wave.GetRecheck() {
			number += " (soak only)"
		}
		rows = append(rows, []string{
			remote.Either(wave.GetRollback(), "rollback", number), stateCell(wave.GetState()),
			fmt.Sprint(wave.GetHosts()),
			fmt.Sprint(wave.GetSucceeded()), fmt.Sprint(wave.GetChanged()), fmt.Sprint(wave.GetFailed()),
			fmt.Sprint(wave.GetHeld()), remote.TimeCell(wave.GetSoakUntil()), wave.GetApprovedBy(),
		})
	}
	if len(d.GetPlays()) == 0 {
		return headedTable(rows)
	}
	lines := slices.Collect(strings.Lines(tableText(rows)))
	var text strings.Builder
	if len(d.GetWaves()) > 0 {
		text.WriteString("  " + lines[0])
	}
	for _, group := range d.layout.Groups {
		text.WriteString(d.heading(group) + "\n")
		for _, i := range group.Waves {
			text.WriteString("  " + lines[i+1])
		}
	}
	return text.String()
}

func (d description) heading(group rolloutview.Group) string {
	if group.Play == nil {
		return "after the plays"
	}
	notes := rolloutview.PlayNotes(d.Rollout, group)
	if by := group.Play.GetRestApprovedBy(); by != "" {
		notes = append(notes, "the rest approved by "+remote.Printable(by))
	}
	return playHeading(group.Title, group.Play, notes)
}

func playHeading(title string, play *apiv1.Play, notes []string) string {
	if play.GetName() != "" {
		title += ": " + remote.Printable(play.GetName())
	}
	if len(notes) > 0 {
		title += " (" + strings.Join(notes, ", ") + ")"
	}
	return title
}

// prompts lists those that have been answered.
func (d description) prompts() string {
	rows := [][]string{{"WAVE", "APPROVED BY", "PROMPT"}}
	for i, wave := range d.GetWaves() {
		for _, prompt := range wave.GetPrompts() {
			if prompt.GetApprovedBy() != "" {
				rows = append(rows,
					[]string{d.layout.Place(uint32(i)).Cell(), prompt.GetApprovedBy(), prompt.GetText()})
			}
		}
	}
	return headedTable(rows)
}

func (d description) gates() string {
	rows := [][]string{{"WAVE", "GATE", "PASSED", "FAILED", "LAST SAW"}}
	for i, wave := range d.GetWaves() {
		for j, tally := range wave.GetGates() {
			if gate.DescribeStatus(tally) == "" {
				continue
			}
			rows = append(rows, []string{
				d.layout.Place(uint32(i)).Cell(), gate.Describe(d.GetPolicy().GetGates()[j]),
				fmt.Sprint(tally.GetPassed()), fmt.Sprint(tally.GetFailed()), gate.DescribeStatus(tally),
			})
		}
	}
	return headedTable(rows)
}

func (d description) gateWarnings() string {
	var text strings.Builder
	for _, warning := range d.GetGateWarnings() {
		fmt.Fprintf(&text, "At the start, %s.\n", report.Neutralise(warning))
	}
	return text.String()
}

func (d description) hosts(hosts []*apiv1.RolloutHost, everyHost bool) string {
	rows := [][]string{{"HOST", "WAVE", "STATE", "UPDATED", "HANDLERS OWED", "MESSAGE"}}
	for _, host := range hosts {
		unrestored := d.layout.Place(host.GetWave()).Rollback && host.GetState() == apiv1.HostState_HOST_STATE_MISSED
		if everyHost || unrestored || needsAttention(host) {
			rows = append(rows, []string{
				host.GetName(), d.layout.Place(host.GetWave()).Cell(), stateCell(host.GetState()),
				fmt.Sprint(host.GetUpdated()), strings.Join(host.GetOwedHandlers(), ", "), host.GetMessage(),
			})
		}
	}
	return headedTable(rows)
}

func needsAttention(host *apiv1.RolloutHost) bool {
	troubled := host.GetState() >= apiv1.HostState_HOST_STATE_FAILED &&
		host.GetState() <= apiv1.HostState_HOST_STATE_HELD
	return troubled || host.GetMessage() != "" || len(host.GetOwedHandlers()) > 0
}
