package project

import (
	"regexp"
	"strings"
	"sync/atomic"
)

var (
	// readsAccessTime matches the option of find and the value of stat, and not noatime among the options of a mount.
	readsAccessTime = regexp.MustCompile(`\batime\b`)
	// setsAccessTime captures the start of the value that file is given.
	setsAccessTime = regexp.MustCompile(`\baccess_time["']?\s*[:=]\s*["']?(\w*)`)
)

// mentions notes the words in a project's files that bear on observing ahead.
type mentions struct {
	accessTimes, registerSecret atomic.Bool
}

// MentionsAccessTimes reports whether any file so far names atime, or an access_time that a file should have. Its tasks
// could then tell that a file on a node has been read ahead of their turn.
func (f *Files) MentionsAccessTimes() bool { return f.mentions.accessTimes.Load() }

// MentionsRegisterSecret reports whether any file so far names that filter, which may stand in any template.
func (f *Files) MentionsRegisterSecret() bool { return f.mentions.registerSecret.Load() }

func (m *mentions) note(text string) {
	if comparesAccessTimes(text) {
		m.accessTimes.Store(true)
	}
	if strings.Contains(text, "register_secret") {
		m.registerSecret.Store(true)
	}
}

// comparesAccessTimes begins with plain searches, which are many times faster and rule out nearly every file.
func comparesAccessTimes(text string) bool {
	if strings.Contains(text, "atime") && readsAccessTime.MatchString(text) {
		return true
	}
	if !strings.Contains(text, "access_time") {
		return false
	}
	for _, match := range setsAccessTime.FindAllStringSubmatch(text, -1) {
		if wanted := match[1]; wanted != "preserve" && wanted != "now" {
			return true
		}
	}
	return false
}
