// Package edits keeps people from undoing each other's work. It gives what they edit a version, says what has changed
// since an earlier one, and carries a change over to a later one.
package edits

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// These bound a history, an entry of the audit trail, and a conflict.
const (
	mostEdits   = 20
	mostChanges = 30
	mostTold    = 20
)

// Change is one difference, in words that hold no secret.
type Change struct {
	Text string `json:"text"`
	// Inert is set if it makes no difference to a run.
	Inert bool `json:"inert,omitempty"`
}

// Edit is one save.
type Edit struct {
	// From is the version that it replaced.
	From    string   `json:"from"`
	By      string   `json:"by"`
	Changes []Change `json:"changes"`
}

// History is a version, and the last edits that led to it, the oldest first.
type History struct {
	Version string
	Edits   []Edit
}

// NewVersion is random, so that what is deleted and made again never has a version of the old one.
func NewVersion() string { return strings.ToLower(rand.Text()[:12]) }

// After returns the history with one more edit, or begins one.
func (h History) After(by string, changes []Change) History {
	next := History{Version: NewVersion()}
	if h.Version != "" {
		kept := h.Edits[max(0, len(h.Edits)-mostEdits+1):]
		next.Edits = append(slices.Clone(kept), Edit{From: h.Version, By: by, Changes: shorten(changes)})
	}
	return next
}

func shorten(changes []Change) []Change {
	if len(changes) <= mostChanges {
		return changes
	}
	rest := changes[mostChanges-1:]
	more := Change{
		Text:  fmt.Sprintf("and %d more", len(rest)),
		Inert: !slices.ContainsFunc(rest, func(c Change) bool { return !c.Inert }),
	}
	return append(slices.Clone(changes[:mostChanges-1]), more)
}

// Summary is the detail of an entry of the audit trail.
func Summary(changes []Change) string {
	var texts []string
	for _, c := range shorten(changes) {
		texts = append(texts, c.Text)
	}
	return strings.Join(texts, "; ")
}

// Since lists the changes that came after a version, each with who made it.
func (h History) Since(version string) (changes []Change) {
	if version == h.Version {
		return nil
	}
	first := slices.IndexFunc(h.Edits, func(e Edit) bool { return e.From == version })
	if first < 0 {
		return []Change{{Text: fmt.Sprintf("it was made anew, or changed more than %d times", mostEdits)}}
	}
	for _, e := range h.Edits[first:] {
		for _, c := range e.Changes {
			c.Text += ", by " + e.By
			changes = append(changes, c)
		}
	}
	return changes
}

// Check refuses an edit that was made from another version than the present one. An edit need not name any.
func (h History) Check(what, madeFrom string) error {
	if madeFrom == "" || madeFrom == h.Version {
		return nil
	}
	conflict := &apiv1.Conflict{Current: h.Version}
	for _, c := range h.Since(madeFrom) {
		conflict.Changes = append(conflict.Changes, c.Text)
	}
	return Refuse(conflict, what+": it has changed since you read it", "read it again, and repeat your change")
}

// Refuse returns a conflict as an error, whose message lists the changes for clients that read no details.
func Refuse(conflict *apiv1.Conflict, problem, advice string) error {
	// An error travels in a header, whose size is limited.
	if extra := len(conflict.GetChanges()) - mostTold; extra > 0 {
		conflict.Changes = append(conflict.Changes[:mostTold], fmt.Sprintf("and %d more", extra))
	}
	plain := status.Newf(codes.Aborted, "%s:\n  %s\n%s", problem, strings.Join(conflict.GetChanges(), "\n  "), advice)
	detailed, _ := plain.WithDetails(conflict)
	return cmp.Or(detailed, plain).Err()
}

// ConflictOf returns nil for any other error.
func ConflictOf(err error) *apiv1.Conflict {
	for _, detail := range status.Convert(err).Details() {
		if conflict, ok := detail.(*apiv1.Conflict); ok {
			return conflict
		}
	}
	return nil
}
