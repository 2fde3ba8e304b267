package files

import (
	"regexp"
	"slices"
	"strings"
)

// iniEditor works on lines that still have their newline.
type iniEditor struct {
	iniArgs
	header *regexp.Regexp
}

func newIniEditor(args iniArgs) iniEditor {
	if args.Value != nil {
		args.Values = []string{*args.Value}
	}
	var distinct []string
	for _, text := range args.Values {
		if !slices.Contains(distinct, text) {
			distinct = append(distinct, text)
		}
	}
	args.Values = distinct
	name := regexp.QuoteMeta(strings.ToValidUTF8(strings.TrimSpace(args.Section), "\ufffd"))
	return iniEditor{args, regexp.MustCompile(`^\[\s*` + name + `\s*]`)}
}

// iniLine is a line that sets an option.
type iniLine struct {
	value           string
	bare, commented bool
}

func parseIniLine(line, option string) (parsed iniLine, found bool) {
	rest := strings.TrimLeft(strings.TrimSuffix(line, "\n"), " \t")
	parsed.commented = isIniComment(rest) && !strings.HasPrefix(rest, option)
	if parsed.commented {
		rest = strings.TrimLeft(rest[1:], " \t")
	}
	rest, found = strings.CutPrefix(rest, option)
	rest, assigned := strings.CutPrefix(strings.TrimLeft(rest, " \t"), "=")
	parsed.value = strings.TrimLeft(rest, " \t")
	parsed.bare = !assigned
	return parsed, found && (assigned || rest == "")
}

func isIniComment(text string) bool {
	return strings.HasPrefix(text, "#") || strings.HasPrefix(text, ";")
}

// edit returns the new text, and what to say if it differs.
func (e iniEditor) edit(text string) (edited, message string) {
	lines := slices.Collect(strings.Lines(text))
	start, end, found := e.locate(lines)
	var section []string
	switch {
	case !found && e.State == "absent":
		return text, ""
	case !found:
		return e.addSection(text)
	case e.Option == "" && e.State == "present":
		return text, ""
	case e.Option == "":
		message = "section removed"
	case e.State == "absent":
		section = slices.DeleteFunc(slices.Clone(lines[start:end]), e.removes)
		message = "option changed"
	default:
		section, message = e.set(slices.Clone(lines[start:end]))
	}
	return strings.Join(slices.Replace(lines, start, end, section...), ""), message
}

// locate finds the section's lines, with its header.
func (e iniEditor) locate(lines []string) (start, end int, found bool) {
	for inside := e.Section == ""; end <= len(lines); end++ {
		if end < len(lines) && !strings.HasPrefix(lines[end], "[") {
			continue
		}
		if inside && e.qualifies(lines[start:end]) {
			return start, end, true
		}
		start = end
		inside = end < len(lines) && e.Section != "" && e.header.MatchString(lines[end])
	}
	return 0, 0, false
}

func (c iniCondition) values() []string {
	if c.Value != nil {
		return []string{*c.Value}
	}
	return c.Values
}

func (e iniEditor) qualifies(section []string) bool {
	return !slices.ContainsFunc(e.SectionHasValues, func(c iniCondition) bool {
		return !slices.ContainsFunc(section, func(line string) bool {
			parsed, found := parseIniLine(line, c.Option)
			return found && (len(c.values()) == 0 || slices.Contains(c.values(), parsed.value))
		})
	})
}

func (e iniEditor) assignment(option, text string) string {
	if e.NoExtraSpaces {
		return option + "=" + text + "\n"
	}
	return option + " = " + text + "\n"
}

func (e iniEditor) addSection(text string) (edited, message string) {
	if e.Section != "" {
		text += "[" + e.Section + "]\n"
	}
	for _, c := range e.SectionHasValues {
		for _, wanted := range c.values() {
			if c.Option != e.Option {
				text += e.assignment(c.Option, wanted)
			} else if !e.Exclusive && !slices.Contains(e.Values, wanted) {
				e.Values = append(e.Values, wanted)
			}
		}
		if c.Option != e.Option && len(c.values()) == 0 && e.AllowNoValue {
			text += c.Option + "\n"
		}
	}
	if e.Option == "" {
		return text, "only section added"
	}
	for _, wanted := range e.Values {
		text += e.assignment(e.Option, wanted)
	}
	if len(e.Values) == 0 {
		text += e.Option + "\n"
	}
	return text, "section and option added"
}

func (e iniEditor) removes(line string) bool {
	parsed, found := parseIniLine(line, e.Option)
	return found && !parsed.commented && (e.Exclusive || slices.Contains(e.Values, parsed.value))
}

// set keeps the lines that have a wanted value, gives the other values to the
// option's other lines, and adds what is left after the section's last setting.
func (e iniEditor) set(section []string) (edited []string, message string) {
	missing := slices.Clone(e.Values)
	bareMissing := len(e.Values) == 0
	var others []int
	for i, line := range section {
		parsed, found := parseIniLine(line, e.Option)
		switch at := slices.Index(missing, parsed.value); {
		case !found || parsed.commented && !e.ModifyInactiveOption:
		case bareMissing:
			section[i] = e.Option + "\n"
			bareMissing = false
		case at < 0:
			others = append(others, i)
		default:
			missing = slices.Delete(missing, at, at+1)
			if parsed.value == "" && e.AllowNoValue {
				section[i] = e.Option + "\n"
			} else if !e.IgnoreSpaces || parsed.commented {
				section[i] = e.assignment(e.Option, parsed.value)
			}
		}
	}
	for _, i := range others {
		if !e.Exclusive || e.AllowNoValue { // So it is in Ansible.
			break
		}
		section[i] = ""
		if len(missing) > 0 {
			section[i] = e.assignment(e.Option, missing[0])
			missing = missing[1:]
		}
	}
	for i, wanted := range missing {
		missing[i] = e.assignment(e.Option, wanted)
	}
	if bareMissing {
		missing = []string{e.Option + "\n"}
	}
	if len(missing) == 0 {
		return section, "option changed"
	}
	end := len(section)
	for end > 0 && (strings.TrimSpace(section[end-1]) == "" || isIniComment(strings.TrimSpace(section[end-1]))) {
		end--
	}
	return slices.Insert(section, end, missing...), "option added"
}
