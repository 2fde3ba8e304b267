package executor

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/execstream"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/shellwords"
)

// sudoValueOptions are the short options of sudo that take a value.
const sudoValueOptions = "aCcDgpRrTtUu"

// becomeCommand returns what runs a command as another user. Prompt is the one that sudo is to ask for a password with.
// The words are in Ansible's order, which rules in sudoers may depend on.
func becomeCommand(become *executorv1.Become, prompt string, command []string) ([]string, error) {
	user := become.GetUser()
	if strings.HasPrefix(user, "-") {
		return nil, fmt.Errorf("%q is not the name of a user; options belong in become_flags", user)
	}
	program := becomeProgram(become)
	flags := become.GetFlags()
	switch become.GetMethod() {
	case "sudo":
		if len(flags) == 0 {
			flags = []string{"-H", "-S", "-n"}
		}
		if prompt != "" {
			flags = append(interactive(flags), "-S", "-p", prompt)
		}
		return slices.Concat(program, flags, []string{"-u", user}, command), nil
	case "su":
		return slices.Concat(program, flags, []string{user, "-c", execstream.Quote(command)}), nil
	case "doas":
		if len(become.GetPassword()) == 0 {
			flags = append([]string{"-n"}, flags...)
		}
		return slices.Concat(program, flags, []string{"-u", user}, command), nil
	}
	return nil, fmt.Errorf("the become method %q is not supported; use sudo, su or doas", become.GetMethod())
}

// becomeProgram reads become_exe as the start of a shell's line, such as `sudo su -`, unless it names a file.
func becomeProgram(become *executorv1.Become) []string {
	line := cmp.Or(strings.TrimSpace(become.GetExecutable()), become.GetMethod())
	if shellwords.Quote(line) == line {
		return []string{line}
	}
	if _, err := os.Stat(line); err == nil {
		return []string{line}
	}
	return []string{"/bin/sh", "-c", line + ` "$@"`, "sh"}
}

// interactive returns sudo's flags without -n, which forbids it to ask for a password.
func interactive(flags []string) []string {
	var kept []string
	for _, flag := range flags {
		switches, rest := splitSwitches(flag)
		if switches != "" {
			flag = "-" + strings.ReplaceAll(switches, "n", "") + rest
		}
		if flag != "--non-interactive" && (flag != "-" || switches == "") {
			kept = append(kept, flag)
		}
	}
	return kept
}

// splitSwitches divides a word such as -Hngstaff into sudo's options without a value, and the rest.
func splitSwitches(flag string) (switches, rest string) {
	letters, short := strings.CutPrefix(flag, "-")
	if !short || strings.HasPrefix(letters, "-") {
		return "", flag
	}
	end := strings.IndexAny(letters, sudoValueOptions)
	if end < 0 {
		return letters, ""
	}
	return letters[:end], letters[end:]
}

// readsProfile reports whether a become method is asked for a login shell, as by `sudo -i` and `su -`.
func readsProfile(become *executorv1.Become) bool {
	words := append(strings.Fields(become.GetExecutable()), become.GetFlags()...)
	return slices.ContainsFunc(words, func(word string) bool {
		switches, _ := splitSwitches(word)
		return word == "-" || word == "--login" || strings.ContainsAny(switches, "il")
	})
}
