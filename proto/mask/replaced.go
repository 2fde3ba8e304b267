package mask

import (
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// mostRivals bounds how many added lines with one key a removed line is held against.
const mostRivals = 256

// onlyPasswords returns lines without the weak secrets that are no passwords. What those replace is no secret.
func (s *Set) onlyPasswords(lines []diffLine) []diffLine {
	lines = slices.Clone(lines)
	for i := range lines {
		line := &lines[i]
		if line.hidden == nil || line.continues || i > 0 && lines[i-1].continues {
			continue
		}
		var kept []span
		for _, found := range line.hidden {
			text := line.text[found.start:found.end]
			if !IsOrdinary(text) || s.weak.has(text) || NamesPassword(nameBefore(line.text[:found.start])) {
				kept = append(kept, found)
			}
		}
		line.hidden = kept
	}
	return lines
}

// assigners stand between the name of a setting and its value.
const assigners = " \t\"'=:>"

func inSettingName(r rune) bool { return isWordRune(r) || strings.ContainsRune("_.-", r) }

// nameBefore returns the name of the setting whose value follows text, or nothing.
func nameBefore(text string) string {
	named := strings.TrimRight(text, assigners)
	if named == text {
		return ""
	}
	return named[len(strings.TrimRightFunc(named, inSettingName)):]
}

// hideNamesakes hides, anywhere in the removed lines, the value of a setting
// that now holds a secret. Lines do not pair when a file is laid out anew.
func hideNamesakes(old, fresh []diffLine, changes []lcs.Diff) {
	names := map[string]bool{}
	for _, c := range changes {
		for _, line := range fresh[c.ReplStart:c.ReplEnd] {
			for _, found := range line.hidden {
				names[nameBefore(line.text[:found.start])] = true
			}
		}
	}
	delete(names, "")
	if len(names) == 0 {
		return
	}
	for _, c := range changes {
		for i := c.Start; i < c.End; i++ {
			old[i].hideValuesOf(names)
		}
	}
}

func (l *diffLine) hideValuesOf(names map[string]bool) {
	for rest := l.text; rest != ""; {
		rest = strings.TrimLeftFunc(rest, func(r rune) bool { return !inSettingName(r) })
		after := strings.TrimLeftFunc(rest, inSettingName)
		name := rest[:len(rest)-len(after)]
		if strings.HasSuffix(l.text[:len(l.text)-len(rest)], "</") {
			name = ""
		}
		rest = strings.TrimLeft(after, assigners)
		between := after[:len(after)-len(rest)]
		isEmpty := strings.HasSuffix(between, `""`) || strings.HasSuffix(between, "''")
		start := len(l.text) - len(rest)
		if names[name] && strings.ContainsAny(between, "=:>") && !isEmpty && !covers(l.hidden, start) {
			size := valueSize(rest, between[len(between)-1])
			l.hide(start, start+size)
			rest = rest[size:]
		}
	}
}

// valueSize returns the length of the value that text starts with, which follows opener.
func valueSize(text string, opener byte) int {
	closers := " \t"
	switch opener {
	case '"', '\'':
		closers = string(opener)
	case '>':
		closers = "<"
	}
	for at := 0; at < len(text); at++ {
		if text[at] == '\\' {
			at++
		} else if strings.IndexByte(closers, text[at]) >= 0 {
			return at
		}
	}
	return len(text)
}

// hideReplaced hides, in the removed lines, the values that secrets took the
// place of. Nobody registered those, so lines are paired by how they start, and
// a line that may be an old secret is hidden rather than shown.
func hideReplaced(old, fresh []diffLine, changes []lcs.Diff) {
	// Lines pair across the whole file, because a setting may move as it changes.
	added := map[string][]*diffLine{}
	for _, secret := range []bool{true, false} {
		for _, c := range changes {
			for j := c.ReplStart; j < c.ReplEnd; j++ {
				line := &fresh[j]
				if key := line.key(); key != "" && secret == (line.hidden != nil) && len(added[key]) < mostRivals {
					added[key] = append(added[key], line)
				}
			}
		}
	}
	for _, c := range changes {
		paired := map[*diffLine]bool{}
		var orphans []*diffLine
		for i := c.Start; i < c.End; i++ {
			line := &old[i]
			if successor := line.successorAmong(added[line.key()]); successor != nil {
				paired[successor] = true
				line.hideLike(successor)
			} else {
				orphans = append(orphans, line)
			}
		}
		model := unpairedSecret(fresh[c.ReplStart:c.ReplEnd], paired)
		insideSecret := c.ReplStart > 0 && fresh[c.ReplStart-1].continues
		for _, line := range orphans {
			if insideSecret {
				line.hide(line.indentation(), len(line.text))
			} else if model != nil {
				line.hideLike(model)
			}
		}
	}
}

func unpairedSecret(lines []diffLine, paired map[*diffLine]bool) *diffLine {
	for i := range lines {
		if line := &lines[i]; line.hidden != nil && (!paired[line] || line.continues) {
			return line
		}
	}
	return nil
}

// lead is the text before the line's first secret.
func (l *diffLine) lead() string {
	if l.hidden == nil {
		return l.text
	}
	return l.text[:l.hidden[0].start]
}

// key is the first name in the line, as in "# db.password = x".
func (l *diffLine) key() string {
	name := strings.TrimLeftFunc(l.lead(), func(r rune) bool { return !isWordRune(r) })
	end := strings.IndexFunc(name, func(r rune) bool { return !inSettingName(r) })
	if end < 0 {
		return name
	}
	return name[:end]
}

func (l *diffLine) indentation() int { return len(l.text) - len(strings.TrimLeft(l.text, " \t")) }

// successorAmong picks the line that starts most like l. A line with a secret
// wins a tie, and wins outright if l has all that leads up to the secret.
func (l *diffLine) successorAmong(rivals []*diffLine) *diffLine {
	var best *diffLine
	bestScore := -1
	for _, rival := range rivals {
		lead := strings.TrimLeft(rival.lead(), " \t")
		score := commonPrefix(l.text[l.indentation():], lead)
		if rival.hidden != nil && score == len(lead) {
			score += len(l.text)
		}
		if score > bestScore {
			best, bestScore = rival, score
		}
	}
	return best
}

// hideLike hides all of l but the start and end that it shares with the readable parts of model.
func (l *diffLine) hideLike(model *diffLine) {
	if model.hidden == nil || l.hiddenLike(model) {
		return
	}
	lead := model.lead()
	trail := model.text[model.hidden[len(model.hidden)-1].end:]
	start := commonPrefix(l.text, lead)
	if start < len(lead) {
		start = strings.LastIndexAny(l.text[:start], separators) + 1
	}
	start = max(start, l.indentation())
	shared := 0
	for shared < min(len(trail), len(l.text)-start) && trail[len(trail)-1-shared] == l.text[len(l.text)-1-shared] {
		shared++
	}
	end := len(l.text) - shared
	if shared < len(trail) {
		end += max(strings.IndexAny(l.text[end:]+" ", separators), 0)
	}
	l.hide(start, end)
}

const separators = " \t=:,;\"'<>()[]{}@/"

// hiddenLike reports whether l has secrets of its own just where model has them.
func (l *diffLine) hiddenLike(model *diffLine) bool {
	neighbours := func(text string, s span) (string, string) {
		return text[max(0, s.start-1):s.start], text[s.end:min(len(text), s.end+1)]
	}
	return slices.EqualFunc(l.hidden, model.hidden, func(mine, theirs span) bool {
		a, b := neighbours(l.text, mine)
		c, d := neighbours(model.text, theirs)
		return a == c && b == d
	})
}

func (l *diffLine) hide(start, end int) {
	if start < end {
		l.hidden = merge(append(l.hidden, span{start, end}))
		l.replaced = append(l.replaced, span{start, end})
	}
}
