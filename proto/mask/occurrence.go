package mask

import (
	"slices"
	"strings"
)

// In returns the secrets of which some form would be masked in text, sorted. It does
// not look for pieces or shapes, nor through colours and dumps: the control plane masks those.
//
// Where text holds only a part of a secret, such as one line, In gives that part
// and not the whole: two keys share their first line, and the node that is sent
// one of them must not be told the other.
func (s *Set) In(text string) []string {
	if s.base != nil {
		return s.base.In(text)
	}
	if s.Len() == 0 {
		return nil
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	sc := scan{text: text, wantHits: true}
	sc.findSecrets(&s.matcher)
	if len(sc.hiddenSpans()) == 0 {
		return nil
	}

	present, parts := s.matcher.ownersOf(&sc)
	var wholes []string
	for entry, found := range present {
		switch {
		case found && s.entries[entry]:
			wholes = append(wholes, entry)
		case found:
			parts = append(parts, entry)
		}
	}
	told := map[string]bool{}
	for _, whole := range wholes {
		for _, line := range append(linesOf(whole), partsOf(whole)...) {
			told[line] = true
		}
	}
	for entry, found := range present {
		if !found {
			continue
		}
		for _, variant := range variantsOf(entry) {
			told[variant] = told[variant] || variant != entry
		}
	}
	wholes = append(wholes, slices.DeleteFunc(parts, func(part string) bool { return told[part] })...)
	slices.Sort(wholes)
	return slices.Compact(wholes)
}

// ownersOf tells which owners of a scan's hits are in the text in full, and
// returns the stretches of text that none of them accounts for.
func (m *matcher) ownersOf(sc *scan) (present map[string]bool, stray []string) {
	present = map[string]bool{}
	accounted := map[int32]bool{}
	var unwrapped string
	var strays []span
	for _, h := range sc.hits {
		if _, seen := accounted[h.node]; !seen {
			n := m.nodes[h.node]
			certain := !n.piece && m.owners[n.owner-1].next == 0
			accounted[h.node] = false
			for id := n.owner; id != 0; id = m.owners[id-1].next {
				entry := m.owners[id-1].entry
				found, checked := present[entry]
				if !checked && !certain {
					if unwrapped == "" {
						unwrapped = sc.withoutBreaks()
					}
					found = slices.ContainsFunc(formsOf(entry),
						func(f form) bool { return f.occurs(sc.text, unwrapped) })
				}
				present[entry] = found || certain
				accounted[h.node] = accounted[h.node] || present[entry]
			}
		}
		if !accounted[h.node] {
			strays = append(strays, h.span)
		}
	}
	for _, part := range merge(strays) {
		stray = append(stray, strings.TrimSpace(sc.text[part.start:part.end]))
	}
	return present, stray
}

func (sc *scan) withoutBreaks() string {
	var out strings.Builder
	out.Grow(len(sc.text))
	for at := sc.skipBreak(0); at < len(sc.text); at = sc.skipBreak(at + 1) {
		out.WriteByte(sc.text[at])
	}
	return out.String()
}

// occurs reports whether the whole form is in a text, to the last bit of its base64.
func (f form) occurs(text, unwrapped string) bool {
	if f.wraps {
		text = unwrapped
	}
	for {
		_, rest, found := strings.Cut(text, f.text)
		if !found || f.padding == 0 {
			return found
		}
		foreignBits := 2 * f.padding
		if rest != "" && base64Digit(rest[0])>>foreignBits == base64Digit(f.tail)>>foreignBits {
			return true
		}
		text = rest
	}
}
