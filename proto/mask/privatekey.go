package mask

import "strings"

const (
	pemStart = "-----BEGIN "
	pemEnd   = "-----END"
	// shortestKeyRun is the fewest characters of base64 in a row that may be a key's. Words are shorter.
	shortestKeyRun = 24
	// fullKeyLine is the least width at which programs wrap a key.
	fullKeyLine = 60
)

// tryPrivateKey hides the body of a PEM private key. Its lines may be quoted or
// have a prefix, and its end may be cut off, so it is followed from one run of base64 to the next.
func (sc *scan) tryPrivateKey(start int) {
	const longestLabel, widestGap = 40, 200
	text := sc.text
	labelAt := start + len(pemStart)
	ahead := text[labelAt:min(len(text), labelAt+longestLabel)]
	label, _, closed := strings.Cut(ahead, "-----")
	if !closed && len(ahead) < longestLabel && !strings.Contains(ahead, "\n") {
		sc.wait(start)
	}
	if !closed || !strings.Contains(label, "PRIVATE KEY") {
		return
	}
	body := labelAt + len(label) + len("-----")
	last := body
	run := 0
	at := body
	for ; at < len(text) && at-last < widestGap && at-body < longestToken; at++ {
		if strings.HasPrefix(text[at:], pemEnd) || strings.HasPrefix(text[at:], pemStart) {
			break
		}
		run++
		if !isKeyCharacter(text[at]) {
			run = 0
		}
		if run >= shortestKeyRun {
			last = at + 1
		}
	}
	switch {
	case sc.more && at == len(text):
		sc.wait(start)
	case last == body:
	case strings.HasPrefix(text[at:], pemEnd):
		const space = " \t\r\n"
		first := at - len(strings.TrimLeft(text[body:at], space))
		sc.spans = append(sc.spans, span{first, len(strings.TrimRight(text[:at], space))})
	default:
		prefix := text[strings.LastIndexByte(text[:start], '\n')+1 : start]
		sc.hideCutKey(span{body, at}, lettersOf(prefix))
	}
}

func isKeyCharacter(c byte) bool { return isAlphanumeric(c) || c == '+' || c == '/' || c == '=' }

// hideCutKey hides the lines of a key that has no end. Other text follows, so each line has to look like a key's:
// full lines, and then one that was cut. Prefix has the letters that a log puts before each line.
func (sc *scan) hideCutKey(within span, prefix string) {
	previous := within.start
	for run := sc.nextKeyRun(previous, within.end); run.size() > 0; run = sc.nextKeyRun(run.end, within.end) {
		line := sc.text[run.start:run.end]
		if strings.ToLower(line) == line || strings.ToUpper(line) == line || isWord(line) {
			continue
		}
		gap := strings.NewReplacer(`\n`, "\n", `\r`, "").Replace(sc.text[previous:run.start])
		first := previous == within.start
		startsLine := lettersOf(gap) == "" || lettersOf(gap) == prefix
		isFull := len(line) >= fullKeyLine && (first || startsLine || strings.Count(gap, "\n") <= 1)
		endsLine := !strings.HasPrefix(sc.text[run.end:], " ")
		isCut := startsLine && (looksRandom(line) || endsLine && !strings.HasPrefix(line, "/"))
		if !isFull && !isCut {
			continue
		}
		hidden := run
		if !first && strings.TrimSpace(gap) == "" {
			hidden.start = previous
		}
		sc.spans = append(sc.spans, hidden)
		if !isFull {
			return
		}
		previous = run.end
	}
}

// nextKeyRun returns the first run of base64 in text[at:end]. The letter of an escape such as \n is no part of it.
func (sc *scan) nextKeyRun(at, end int) span {
	for at < end && (!isKeyCharacter(sc.text[at]) || sc.text[at-1] == '\\' && sc.text[at] != '/') {
		at++
	}
	start := at
	for at < end && isKeyCharacter(sc.text[at]) {
		at++
	}
	return span{start, at}
}
