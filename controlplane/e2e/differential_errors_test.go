package e2e

import (
	"regexp"
	"strings"
	"testing"
)

// rewordedErrors are those that muster puts differently from Ansible. Both sides are regular expressions.
var rewordedErrors = []struct{ ours, theirs string }{
	{`^human_to_bytes cannot read`, `human_to_bytes' failed`},
	{`^path_join needs at least one part`, `path_join' failed: join\(\) missing`},
	{`^division by zero`, `(division|modulo) by zero|float modulo`},
	// Ansible puts off the error of a call or an empty list, and then finds that a slice cannot take it.
	{`is not in list|sequence was empty|has no attribute`, `slice indices must be integers`},
}

var errorPosition = regexp.MustCompile(`^\S+:\d+:\d+: `)

// sameError reports whether two messages name one cause. Ansible puts the way to the cause before it.
func sameError(ours, theirs string) bool {
	cause := errorPosition.ReplaceAllString(ours, "")
	if strings.HasSuffix(theirs, ": "+cause) {
		return true
	}
	for _, pair := range rewordedErrors {
		if regexp.MustCompile(pair.ours).MatchString(cause) && regexp.MustCompile(pair.theirs).MatchString(theirs) {
			return true
		}
	}
	return false
}

func TestTwoErrorsAgreeOnlyIfTheyHaveOneCause(t *testing.T) {
	for _, c := range []struct {
		ours, theirs string
		same         bool
	}{
		{"a.json:1:2: 3 is not in list", "Task failed: 3 is not in list", true},
		{"a.json:1:2: 3 is not in list", "Task failed: -3 is not in list", false},
		{"a.json:1:2: division by zero", "Task failed: integer modulo by zero", true},
		{"a.json:1:2: division by zero", "Task failed: 3 is not in list", false},
	} {
		if sameError(c.ours, c.theirs) != c.same {
			t.Errorf("%q and %q: want %v", c.ours, c.theirs, c.same)
		}
	}
}
