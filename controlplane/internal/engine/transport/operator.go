package transport

import (
	"context"
	"strings"
)

// Ask puts a question at the terminal. A private answer is not shown as it is typed.
type Ask func(ctx context.Context, question string, private bool) (string, error)

// operator is the person at the terminal, who is asked the questions of logins one at a time.
type operator struct {
	// ask is nil if there is nobody.
	ask Ask
	// turn is held during a question, and guards shared.
	turn chan struct{}
	// shared holds, by subject, the answers that serve every login.
	shared map[string]*sharedAnswer
}

// sharedAnswer is an answer, and the logins that were given it.
type sharedAnswer struct {
	text    string
	givenTo map[*askpass]bool
}

// request is one login's question.
type request struct {
	login   *askpass
	prompt  string
	private bool
	// subject, if set, is what it is about. The answer then holds for all logins that ask about the same.
	subject string
}

func newOperator(ask Ask) operator {
	return operator{ask: ask, turn: make(chan struct{}, 1), shared: map[string]*sharedAnswer{}}
}

func (o operator) answer(ctx context.Context, r request) (answer string, known bool) {
	if o.ask == nil {
		return "", false
	}
	select {
	case o.turn <- struct{}{}:
		defer func() { <-o.turn }()
	case <-ctx.Done():
		return "", false
	}
	// A login that asks again has found the answer wrong.
	if earlier := o.shared[r.subject]; earlier != nil && !earlier.givenTo[r.login] {
		earlier.givenTo[r.login] = true
		return earlier.text, true
	}
	if r.login.isStopped() {
		return "", false
	}
	answer, err := o.ask(ctx, r.prompt, r.private)
	// ssh would ask again too, but in words that name no host, and perhaps after another's question.
	for err == nil && r.subject != "" && !r.private && !isVerdict(answer) {
		answer, err = o.ask(ctx, "Please type yes, no or the fingerprint: ", false)
	}
	if err != nil {
		return "", false
	}
	if r.subject != "" {
		o.shared[r.subject] = &sharedAnswer{text: answer, givenTo: map[*askpass]bool{r.login: true}}
	}
	return answer, true
}

// isVerdict reports whether an answer settles the question about a host key.
func isVerdict(answer string) bool {
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "yes" || answer == "no" || strings.HasPrefix(answer, "sha256:")
}
