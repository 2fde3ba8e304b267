package task

import "cmp"

// Read is something that a template has read while a later wave could still change it.
type Read struct {
	Of Subject
	// Name is that of a variable, or for [Groups] a pattern.
	Name string
	// Host is empty if it may have been any.
	Host string
}

// Subject is what a [Read] has looked at. The journal holds these words, so they never change.
type Subject string

// The subjects.
const (
	// LaterHost is a host of a later wave.
	LaterHost Subject = "later_host"
	// OtherHost is any other, which a later wave could only change by delegating facts to it.
	OtherHost Subject = "other_host"
	// OwnHost is the reader itself, to which a later wave may delegate facts too.
	OwnHost Subject = "own_host"
	Groups  Subject = "groups"
)

// Compare orders reads.
func (r Read) Compare(other Read) int {
	return cmp.Or(cmp.Compare(r.Of, other.Of), cmp.Compare(r.Name, other.Name), cmp.Compare(r.Host, other.Host))
}
