package mask

// timeLayouts are the parts of the usual timestamps. "#" is a digit, "A" a capital and "a" a small letter.
var timeLayouts = [...]string{
	"20##-##-##", "20##/##/##", "20##.##.##", "#-##-20##", "#/##/20##", "#/#/20##", "#.##.20##",
	"#/Aaa/20##", "#-Aaa-20##", "# Aaa 20##", "Aaa #, 20##", "Aaa ##, 20##", "Aaa  #  20##", "Aaa ##  20##",
	"##:##:##", "##:##:##.###", "##:##:##,###", "##:##:##.####", "##:##:## +####", "##:##:## -####",
	"# ##:##:## 20##", "#:## AAA 20##", "#:## AAAA 20##", "#:## AM AAA 20##", "#:## PM AAA 20##", "#:## +#### 20##",
}

// inTimestamp reports whether what was found is a number that is one field of a date or a time.
func (sc *scan) inTimestamp(found span) bool {
	const longestField = 4
	if found.size() > longestField || !isMadeOf(sc.text[found.start:found.end], digits) {
		return false
	}
	for _, layout := range timeLayouts {
		for start := max(0, found.end-len(layout)); start <= found.start; start++ {
			fitting := fitLayout(sc.text[start:], layout)
			if fitting == len(layout) {
				return true
			}
			if start+fitting == len(sc.text) {
				sc.wait(found.start)
			}
		}
	}
	return false
}

// fitLayout returns how many bytes at the start of text agree with layout.
func fitLayout(text, layout string) int {
	limit := min(len(text), len(layout))
	for i := range limit {
		c := text[i]
		fits := c == layout[i]
		switch layout[i] {
		case '#':
			fits = isDigit(c)
		case 'A':
			fits = 'A' <= c && c <= 'Z'
		case 'a':
			fits = 'a' <= c && c <= 'z'
		}
		if !fits {
			return i
		}
	}
	return limit
}
