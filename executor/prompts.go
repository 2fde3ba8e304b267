package executor

import (
	"io"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// promptSilence tells a prompt in unknown words from a message that is written in pieces.
	promptSilence = 200 * time.Millisecond
	longestPrompt = 1 << 10
)

// passwordPrompts watches what a become method prints, and types the password once.
type passwordPrompts struct {
	password []byte
	// own, if set, is the prompt that the method was told to use. Otherwise a prompt is an unfinished line that ends
	// in a colon, in whatever language.
	own string

	mu sync.Mutex
	// line is the unfinished one, and silence runs while it may be a prompt.
	line    string
	silence *time.Timer
	// asked holds the prompts so far.
	asked   []string
	stopped bool
}

// hear takes a piece of output, and where an answer to it would go.
func (p *passwordPrompts) hear(text []byte, input io.WriteCloser) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped || len(text) == 0 {
		return
	}
	p.stopWaiting()
	heard := p.line + string(text)
	heard = heard[max(0, len(heard)-longestPrompt):]
	p.line = heard[strings.LastIndexByte(heard, '\n')+1:]

	prompt := strings.TrimSpace(p.line)
	switch {
	case p.own != "":
		if strings.Contains(heard, p.own) {
			p.answer(p.own, input)
		}
	case !strings.HasSuffix(prompt, ":") && !strings.HasSuffix(prompt, "："):
	case strings.Contains(strings.ToLower(prompt), "password"), slices.Contains(p.asked, prompt):
		p.answer(prompt, input)
	case len(p.password) > 0 && len(p.asked) == 0:
		p.answerAfterSilence(prompt, input)
	}
}

// answerAfterSilence needs the lock.
func (p *passwordPrompts) answerAfterSilence(prompt string, input io.WriteCloser) {
	var silence *time.Timer
	silence = time.AfterFunc(promptSilence, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.silence == silence {
			p.answer(prompt, input)
		}
	})
	p.silence = silence
}

// answer needs the lock. A wrong password is not typed again, which could lock the account.
func (p *passwordPrompts) answer(prompt string, input io.WriteCloser) {
	p.line = ""
	p.asked = append(p.asked, prompt)
	if len(p.asked) > 1 || len(p.password) == 0 {
		_ = input.Close()
		return
	}
	_, _ = input.Write(slices.Concat(p.password, []byte("\n"))) // The login fails without it.
}

// stopWaiting needs the lock.
func (p *passwordPrompts) stopWaiting() {
	if p.silence != nil {
		p.silence.Stop()
		p.silence = nil
	}
}

// stop makes sure that nothing more is typed.
func (p *passwordPrompts) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	p.stopWaiting()
}

func (p *passwordPrompts) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.asked)
}

// without returns a text with the prompts taken out.
func (p *passwordPrompts) without(text string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, prompt := range p.asked {
		text = strings.ReplaceAll(text, prompt, "")
	}
	return strings.TrimSpace(text)
}
