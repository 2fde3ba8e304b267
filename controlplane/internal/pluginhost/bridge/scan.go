package bridge

import (
	"regexp"
	"strings"
)

// These read Python without running it. Finding too much is harmless.
var (
	importStatement = regexp.MustCompile(`(?m)(?:^|[;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import\b[ \t]*(\([^)]*\)|[^\n;]*)`)
	comment         = regexp.MustCompile(`#.*`)
	noLog           = regexp.MustCompile(`\bno_log['"]?\s*[=:]\s*True\b`)
	argumentName    = regexp.MustCompile(`([\w-]+)['"]?\]?\s*[=:]\s*(?:dict\s*)?$`)
	aliases         = regexp.MustCompile(`\baliases['"]?\s*[=:]\s*[\[(]([^\])]*)`)
	quoted          = regexp.MustCompile(`['"]([\w.-]+)['"]`)
	offering        = regexp.MustCompile(`(?s)def (?:filters|tests)\(.*?(?:\n[^\s#]|\n    def |$)`)
	offeredName     = regexp.MustCompile(`[{,\n]\s*['"]([\w.]+)['"]\s*:`)
)

// importsIn lists the absolute names that a file of the package may import.
func importsIn(text, within string) (names []string) {
	code := comment.ReplaceAllString(text, "")
	code = strings.NewReplacer("\\\r\n", " ", "\\\n", " ").Replace(code)
	for _, match := range importStatement.FindAllStringSubmatch(code, -1) {
		from := match[1]
		if relative := strings.TrimLeft(from, "."); relative != from {
			parts := strings.Split(within, ".")
			parts = parts[:max(0, len(parts)+1-len(from)+len(relative))]
			from = strings.Trim(strings.Join(append(parts, relative), "."), ".")
		}
		for item := range strings.SplitSeq(strings.Trim(match[2], "()"), ",") {
			if words := strings.Fields(item); len(words) > 0 {
				names = append(names, strings.TrimPrefix(from+"."+words[0], "."))
			}
		}
	}
	return names
}

// noLogNamesIn lists the names and aliases of the arguments that are declared with no_log=True.
func noLogNamesIn(text string) (names []string) {
	for _, at := range noLog.FindAllStringIndex(text, -1) {
		start := bracket(text, at[0], -1)
		end := bracket(text, at[0], 1)
		name := argumentName.FindStringSubmatch(text[max(0, start-200):start])
		if name == nil {
			continue
		}
		names = append(names, name[1])
		if list := aliases.FindStringSubmatch(text[start:end]); list != nil {
			for _, alias := range quoted.FindAllStringSubmatch(list[1], -1) {
				names = append(names, alias[1])
			}
		}
	}
	return names
}

// bracket walks from an offset, in the direction of step, to the bracket that encloses it.
func bracket(text string, at, step int) int {
	for depth := 0; at > 0 && at < len(text); at += step {
		if strings.IndexByte("([{", text[at]) >= 0 {
			depth += step
		} else if strings.IndexByte(")]}", text[at]) >= 0 {
			depth -= step
		}
		if depth < 0 {
			break
		}
	}
	return at
}

// offeredIn lists the names that a filter or test plugin spells out as the keys of what it offers.
func offeredIn(text string) (names []string) {
	for _, method := range offering.FindAllString(text, -1) {
		for _, key := range offeredName.FindAllStringSubmatch(comment.ReplaceAllString(method, ""), -1) {
			names = append(names, key[1])
		}
	}
	return names
}
