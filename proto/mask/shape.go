package mask

import (
	"strings"
	"sync"
)

// shape is a kind of token that is masked without having been registered.
type shape struct {
	prefix string
	// shortest is the fewest characters after the prefix. They are letters, digits and those in also.
	shortest int
	also     string
}

const longestToken = 16 << 10

var tokenShapes = [...]shape{
	{"muster-api.", 66, "."}, {"muster-join.", 66, "."},
	// GitHub and GitLab.
	{"ghp_", 36, ""}, {"gho_", 36, ""}, {"ghu_", 36, ""}, {"ghs_", 36, ""}, {"ghr_", 36, ""}, {"github_pat_", 40, "_"},
	{"glpat-", 20, "_-."}, {"glrt-", 20, "_-."}, {"gldt-", 20, "_-."},
	// Vault, AWS, Google and DigitalOcean.
	{"hvs.", 24, "_-"}, {"hvb.", 24, "_-"}, {"AKIA", 16, ""}, {"ASIA", 16, ""}, {"AIza", 35, "_-"}, {"dop_v1_", 64, ""},
	// Slack, Stripe and SendGrid.
	{"xoxb-", 20, "-"}, {"xoxp-", 20, "-"}, {"xoxa-", 20, "-"}, {"xapp-", 20, "-"},
	{"sk_live_", 20, ""}, {"rk_live_", 20, ""}, {"SG.", 66, "_-."},
	// npm, PyPI, Docker Hub, age, Anthropic and OpenAI.
	{"npm_", 36, ""}, {"pypi-AgE", 50, "_-"}, {"dckr_pat_", 27, "_-"}, {"AGE-SECRET-KEY-1", 58, ""},
	{"sk-ant-", 40, "_-"}, {"sk-proj-", 40, "_-"},
	{prefix: pemStart},
}

// anchors are searched for in place of the prefixes, each of which has one after its first byte.
const anchors = "_-.I"

// anchored lists, for each anchor and the byte before it, the shapes whose prefix has that pair.
var anchored = sync.OnceValue(func() *[len(anchors)][256][]anchoredShape {
	var table [len(anchors)][256][]anchoredShape
	for _, s := range tokenShapes {
		at := strings.LastIndexAny(s.prefix, anchors)
		anchor := strings.IndexByte(anchors, s.prefix[at])
		before := s.prefix[at-1]
		table[anchor][before] = append(table[anchor][before], anchoredShape{s, at})
	}
	return &table
})

type anchoredShape struct {
	shape
	anchorAt int
}

// HasShapedSecret reports whether text holds a token or a private key that is masked without being registered.
func HasShapedSecret(text string) bool {
	found := scan{text: text}
	found.findShapes()
	return len(found.hiddenSpans()) > 0
}

func (sc *scan) findShapes() {
	const shortestToken = 20
	text := sc.text
	if sc.more {
		sc.awaitPrefix()
	} else if len(text)-sc.from < shortestToken {
		return
	}
	table := anchored()
	for anchor := range len(anchors) {
		for at := sc.from + 1; at < len(text); at++ {
			skip := strings.IndexByte(text[at:], anchors[anchor])
			if skip < 0 {
				break
			}
			at += skip
			for _, s := range table[anchor][text[at-1]] {
				if start := at - s.anchorAt; start >= sc.from && strings.HasPrefix(text[start:], s.prefix) {
					sc.tryShape(s.shape, start)
				}
			}
		}
	}
}

// awaitPrefix holds back the end of the text if a token may be starting there.
func (sc *scan) awaitPrefix() {
	for _, s := range tokenShapes {
		for start := max(sc.from, len(sc.text)-len(s.prefix)); start < len(sc.text); start++ {
			if sc.text[start] == s.prefix[0] && strings.HasPrefix(s.prefix, sc.text[start:]) &&
				startsWord(sc.text, start) {
				sc.wait(start)
			}
		}
	}
}

func (sc *scan) tryShape(s shape, start int) {
	if s.prefix == pemStart {
		sc.tryPrivateKey(start)
		return
	}
	if !startsWord(sc.text, start) {
		return
	}
	text := sc.text
	body := start + len(s.prefix)
	end := body
	limit := min(len(text), body+longestToken)
	for end < limit && (isAlphanumeric(text[end]) || strings.IndexByte(s.also, text[end]) >= 0) {
		end++
	}
	if sc.more && end == len(text) {
		sc.wait(start)
		return
	}
	rest := strings.TrimRight(text[body:end], ".")
	// A name in small letters may start as a token does, as in sk-proj-billing-….
	if len(rest) >= s.shortest && strings.ContainsAny(rest, digits+"ABCDEFGHIJKLMNOPQRSTUVWXYZ") {
		sc.spans = append(sc.spans, span{start, body + len(rest)})
	}
}
