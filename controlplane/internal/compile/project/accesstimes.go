package project

import (
	"regexp"
	"strings"
)

// accessTime matches the option of find and the value of stat, and not noatime among the options of a mount.
var accessTime = regexp.MustCompile(`\batime\b`)

// MentionsAccessTimes reports whether any file so far names atime. Its tasks could then tell that a file on a node has
// been read ahead of their turn.
func (f *Files) MentionsAccessTimes() bool { return f.accessTimes.Load() }

func (f *Files) noteAccessTimes(text string) {
	// The plain search is many times faster, and rules out nearly every file.
	if strings.Contains(text, "atime") && accessTime.MatchString(text) {
		f.accessTimes.Store(true)
	}
}
