package executor

import (
	"os"
	"strings"
)

// untranslatedMark begins a LANGUAGE under which programs speak English, because the list starts with C.
// The value that it has replaced follows, after a colon.
const untranslatedMark = "C:muster"

// untranslated returns the variable that makes a become method's prompts and refusals recognisable.
// Unlike LC_ALL, it changes nothing for a profile but its messages, and the child can tell it from the user's own.
func untranslated() string {
	if own, set := os.LookupEnv("LANGUAGE"); set {
		return "LANGUAGE=" + untranslatedMark + ":" + own
	}
	return "LANGUAGE=" + untranslatedMark
}

// restoreLanguage undoes [untranslated], if the become method has passed the variable on.
func restoreLanguage() error {
	rest, marked := strings.CutPrefix(os.Getenv("LANGUAGE"), untranslatedMark)
	switch {
	case !marked:
		return nil
	case rest == "":
		return os.Unsetenv("LANGUAGE")
	}
	return os.Setenv("LANGUAGE", strings.TrimPrefix(rest, ":"))
}
