package console

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/edits"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// The API words its errors for the command line. These put them in the terms of a form.

var (
	opening   = regexp.MustCompile(`^(an?|the|there|this|that|it|its|you|no|only|two|each|write|give|somebody) (\w+)`)
	afterName = []string{"is", "has", "must", "needs", "comes", "signs"}

	flagName   = regexp.MustCompile(`(^| )--[a-z-]+`)
	flagLabels = map[string]string{
		"--by":         "One at a time by",
		"--compare":    "Comparisons",
		"--delegates":  "Other nodes to delegate to",
		"--gate":       "Gates",
		"--gate-hosts": "Hosts that gates judge",
		"--max-per":    "At once, at most",
		"--rollback":   "Rollback playbook",
		"--soak":       "Soak",
		"--spread":     "Spread over",
	}
	kindName = regexp.MustCompile(`\b(kind|takes|or) ((ssh|git|become|vault|webhook)_(key|password|token|secret))\b`)
)

// sentence is the class that gives a text a capital, unless it may begin with a name.
func sentence(text string) string {
	words := opening.FindStringSubmatch(text)
	if words == nil {
		return ""
	}
	isPronoun := slices.Contains([]string{"there", "this", "that", "it", "you", "somebody"}, words[1])
	return either(isPronoun || !slices.Contains(afterName, words[2]), "sentence", "")
}

// withLabels names fields and kinds as the forms do.
func withLabels(text string) string {
	text = flagName.ReplaceAllStringFunc(text, func(found string) string {
		flag := strings.TrimSpace(found)
		if flagLabels[flag] == "" {
			return found
		}
		return strings.TrimSuffix(found, flag) + "“" + flagLabels[flag] + "”"
	})
	return kindName.ReplaceAllStringFunc(text, func(found string) string {
		before, kind, _ := strings.Cut(found, " ")
		return before + " “" + labelOf(credentialKinds, kind) + "”"
	})
}

// noteConflict is [visit.note] for an error that may say what has changed. It returns that conflict, or nil.
func (v *visit) noteConflict(err error, lead, advice string) *apiv1.Conflict {
	v.note(err)
	conflict := edits.ConflictOf(err)
	if conflict != nil {
		v.problem = lead + ":\n• " + strings.Join(conflict.GetChanges(), "\n• ") + "\n" + advice
	}
	return conflict
}

// noteStale returns the version with which a refused edit may be sent again.
func (v *visit) noteStale(err error, what string) (version string) {
	conflict := v.noteConflict(err, "the "+what+" has changed since you opened it",
		"Nothing was saved. Save again to make your own changes on top of these.")
	return cmp.Or(conflict.GetCurrent(), v.form().text("version"))
}

// noteLostSecret follows a refusal. Without a script the form is drawn anew, and so loses its secrets.
func (v *visit) noteLostSecret() {
	if !v.fromScript() {
		v.problem += "\nType each new secret again, since no page shows one."
	}
}

// noteAnswers names the questions that were answered wrongly by their labels.
func (v *visit) noteAnswers(survey []*apiv1.Question) {
	var faults []string
	for _, q := range survey {
		if fault := v.faults[q.GetVariable()]; fault != "" {
			faults = append(faults, fmt.Sprintf("“%s” %s", cmp.Or(q.GetLabel(), q.GetVariable()), fault))
		}
	}
	if len(faults) > 0 && len(faults) == len(v.faults) {
		v.problem = strings.Join(faults, "; ")
	}
}

func deletedSince(kind string) error {
	return status.Errorf(codes.NotFound,
		"the %s has been deleted since you opened it, so nothing was saved; to have it back, make a new one", kind)
}
