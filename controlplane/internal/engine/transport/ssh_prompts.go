package transport

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	jumpPasswordHint = "\nA jump host asked for a password, and the host's own is not sent there. " +
		"If it is the same, set ansible_sshpass_prompt to `assword`."
	passphraseHint = "\nThe key has a passphrase. Add the key to an agent, or set ansible_private_key_passphrase."

	wrongPassphraseHint = "\nansible_private_key_passphrase does not open a key that ssh tried."
)

// promptedHost finds the host in `user@host's password:` and in `(user@host) Password:`.
var promptedHost = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\(?\S*@([^\s@]+?)(?:'s |\) )`) })

// hostAndKey finds the start of the question about an unknown host, up to its key's fingerprint.
// The rest names the other hosts that have this key, and so grows as they are accepted.
var hostAndKey = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)^The authenticity of host .*?fingerprint is:? \S+`)
})

// answer takes a secret of the target if the prompt is for that, and otherwise asks at the terminal.
func (a *askpass) answer(ctx context.Context, q question) (answer string, known bool) {
	options := a.login.target.SSH
	lower := strings.ToLower(q.Prompt)
	a.mu.Lock()
	repeated := a.seen[q]
	a.seen[q] = true
	client := a.client
	a.mu.Unlock()

	ask := request{login: a, prompt: q.Prompt, private: true}
	hint := ""
	switch {
	case q.Confirm, strings.Contains(lower, "(yes/no"), strings.Contains(lower, "type 'yes'"):
		ask.private = false
		ask.subject = hostAndKey().FindString(q.Prompt)
	case options.Password != "" && options.PasswordPrompt != "" && strings.Contains(q.Prompt, options.PasswordPrompt):
		return a.sendPassword(), true
	case strings.HasPrefix(lower, "enter passphrase for"):
		if options.Passphrase != "" && repeated {
			a.leaveHint(wrongPassphraseHint)
			return "", false
		}
		if options.Passphrase != "" {
			return options.Passphrase, true
		}
		ask.subject = q.Prompt
		hint = passphraseHint
	case !strings.Contains(lower, "password"):
	case a.login.route.isJumpHostAsking(q, client):
		if isPasswordMethodPrompt(q.Prompt) {
			ask.subject = q.Prompt
		}
		hint = jumpPasswordHint
	case options.Password != "" && options.PasswordPrompt == "":
		return a.sendPassword(), true
	}

	answer, known = a.login.pool.operator.answer(ctx, ask)
	a.mu.Lock()
	defer a.mu.Unlock()
	if known && hint == jumpPasswordHint {
		a.sentPassword = true
	} else if !known && hint != "" {
		a.hint = hint
	}
	return answer, known
}

func (a *askpass) leaveHint(hint string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.hint = hint
}

func (a *askpass) sendPassword() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sentPassword = true
	return a.login.target.SSH.Password
}

// isPasswordMethodPrompt recognises ssh's own words. A server's may ask for a password that works only once.
func isPasswordMethodPrompt(prompt string) bool { return strings.HasSuffix(prompt, "'s password: ") }

// isJumpHostAsking takes the process of the target's own ssh, or 0.
func (r route) isJumpHostAsking(q question, client int) bool {
	if !r.proxied {
		return false
	}
	if client != 0 {
		return q.Asker != client
	}
	match := promptedHost().FindStringSubmatch(q.Prompt)
	if match == nil {
		return false
	}
	return !slices.ContainsFunc(r.names, func(name string) bool { return strings.EqualFold(name, match[1]) })
}
