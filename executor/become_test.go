package executor

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/musterfleet/muster/proto/execstream"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

func TestBecomeCommands(t *testing.T) {
	for _, c := range []struct {
		method, executable, flags, prompt string
		want                              string
		readsProfile                      bool
	}{
		{"sudo", "", "", "", "sudo|-H|-S|-n|-u|app|id", false},
		{"sudo", "", "", "P", "sudo|-H|-S|-S|-p|P|-u|app|id", false},
		{"sudo", "", "-Hni --non-interactive", "P", "sudo|-Hi|-S|-p|P|-u|app|id", true},
		{"sudo", "", "-ngadmin --preserve-env", "P", "sudo|-gadmin|--preserve-env|-S|-p|P|-u|app|id", false},
		{"sudo", "/opt/bin/sudo", "--login", "", "/opt/bin/sudo|--login|-u|app|id", true},
		{"su", "", "-s /bin/sh", "", "su|-s|/bin/sh|app|-c|'id'", false},
		{"su", "", "-l", "", "su|-l|app|-c|'id'", true},
		{"su", "sudo su -", "", "", `/bin/sh|-c|sudo su - "$@"|sh|app|-c|'id'`, true},
		{"doas", "", "", "", "doas|-n|-u|app|id", false},
	} {
		become := &executorv1.Become{
			Method: c.method, User: "app", Executable: c.executable, Flags: strings.Fields(c.flags),
		}
		argv, err := becomeCommand(become, c.prompt, []string{"id"})
		if got := strings.Join(argv, "|"); err != nil || got != c.want {
			t.Errorf("got %s (%v), want %s", got, err, c.want)
		}
		if got := readsProfile(become); got != c.readsProfile {
			t.Errorf("%s reads a profile: %v", c.want, got)
		}
	}
	if _, err := becomeCommand(&executorv1.Become{Method: "su", User: "--help"}, "", nil); err == nil {
		t.Error("an option passed for a user")
	}
}

func TestRefusalsAreExplained(t *testing.T) {
	for _, c := range []struct {
		password, said string
		prompts        int
		want           string
	}{
		{"", "sudo: a password is required", 0, "Missing sudo password"},
		{"", "sudo-rs: interactive authentication is required", 0, "Missing sudo password"},
		{"", "sudo: a terminal is required to read the password\nsudo: a password is required", 0, "Missing"},
		{"pw", "Sorry, try again.", 2, "Incorrect sudo password"},
		{"pw", "sudo: sorry, you must have a tty to run sudo", 0, "it needs a terminal"},
		{"pw", "bob is not in the sudoers file.", 1, "bob is not in the sudoers file."},
	} {
		become := &executorv1.Become{Method: "sudo", Password: []byte(c.password)}
		err := explainRefusal(become, &execstream.LoginError{Said: c.said}, c.prompts, false)
		if !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %s", c.said, err, c.want)
		}
	}
}

// typing notes what is typed, and the end of the input.
type typing struct{ strings.Builder }

func (t *typing) Close() error {
	_, err := t.WriteString("<end>")
	return err
}

func TestThePasswordIsTypedOnceAndOnlyAtAPrompt(t *testing.T) {
	const pause = ""
	for name, c := range map[string]struct {
		password, own string
		output        []string
		want          string
	}{
		"english":           {"pw", "", []string{"Pass", "word: "}, "pw\n"},
		"french":            {"pw", "", []string{"Mot de passe\u00a0: ", pause}, "pw\n"},
		"chinese":           {"pw", "", []string{"密码：", pause, "\n密码："}, "pw\n<end>"},
		"message in pieces": {"pw", "", []string{"su: ", "no such user\n", pause}, ""},
		"profile afterward": {"pw", "", []string{"Password: ", "\nLoading: ", pause}, "pw\n"},
		"profile alone":     {"", "", []string{"Loading: ", pause}, ""},
		"no password":       {"", "", []string{"Password: "}, "<end>"},
		"own prompt":        {"pw", "[p]", []string{"Note: ", pause, "[", "p]", "Sorry.\n[p]"}, "pw\n<end>"},
	} {
		synctest.Test(t, func(t *testing.T) {
			prompts := &passwordPrompts{password: []byte(c.password), own: c.own}
			var typed typing
			for _, piece := range c.output {
				if piece == pause {
					time.Sleep(2 * promptSilence)
				}
				prompts.hear([]byte(piece), &typed)
			}
			prompts.stop()
			if typed.String() != c.want {
				t.Errorf("%s: typed %q, want %q", name, typed.String(), c.want)
			}
		})
	}
}

func TestTheLanguageIsRestored(t *testing.T) {
	for _, own := range []string{"de:fr", ""} {
		t.Setenv("LANGUAGE", own)
		t.Setenv("LANGUAGE", strings.TrimPrefix(untranslated(), "LANGUAGE="))
		if err := restoreLanguage(); err != nil {
			t.Fatal(err)
		}
		if got, set := os.LookupEnv("LANGUAGE"); !set || got != own {
			t.Errorf("got %q, want %q", got, own)
		}
	}
}
