package jinja

import (
	"cmp"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/pyregex"
)

func versionTests() []spec {
	return []spec{
		{
			"version version_compare",
			"version operator? strict? version_type?",
			deep,
			is(compareVersions),
			"The version stands in a relation to another.",
		},
	}
}

// compareVersions turns each version into a list that sorts as the version does.
func compareVersions(c *call) bool {
	operator := c.choice(1, "eq", "==", "=", "ne", "!=", "<>", "lt", "<", "le", "<=", "gt", ">", "ge", ">=")
	operator = cmp.Or(
		map[string]string{"eq": "==", "ne": "!=", "<>": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}[operator],
		operator)
	key := map[string]func(string) value.List{
		"loose": c.looseVersion, "strict": c.strictVersion, "semver": c.semanticVersion, "semantic": c.semanticVersion,
		"pep440": c.pythonVersion,
	}[c.choice(3, "loose", "strict", "semver", "semantic", "pep440")]
	switch {
	case c.given(2) && c.given(3):
		c.fail("Cannot specify both 'strict' and 'version_type'")
	case !c.truth(c.in):
		c.fail("Input version value cannot be empty")
	case !c.truth(c.args[0]):
		c.fail("Version parameter to compare against cannot be empty")
	case c.flag(2, false):
		key = c.strictVersion
	}
	a := key(c.subject())
	b := key(c.text(0, ""))
	if operator == "=" || operator == "==" || operator == "!=" {
		return sameData(a, b) == (operator != "!=")
	}
	return ordered(operator, c.compare(operator, a, b))
}

func numberOrText(part string) value.Value {
	if strings.Trim(part, "0123456789") != "" {
		return value.Text(part)
	}
	return cmp.Or(python.ParseInt(part, 10), value.Value(value.Int(0)))
}

func (c *call) looseVersion(text string) value.List {
	re, err := pyregex.Compile(`[0-9]+|[a-z]+|[^0-9a-z.]+`, 0)
	c.check(err)
	parts, err := re.FindAll(text)
	c.check(err)
	return mapItems(parts, func(m *pyregex.Match) value.Value { return numberOrText(m.Group(0)) })
}

func (c *call) versionParts(pattern, text string) func(int) string {
	re, err := pyregex.Compile(pattern, 0)
	c.check(err)
	m, err := re.FullMatch(text)
	c.check(err)
	if m == nil {
		c.fail("Version comparison failed: invalid version number '%s'", text)
	}
	return m.Group
}

func (c *call) strictVersion(text string) value.List {
	part := c.versionParts(`(\d+)\.(\d+)(?:\.(\d+))?(?:([ab])(\d+))?`, text)
	return mapItems([]string{part(1), part(2), part(3), cmp.Or(part(4), "release"), part(5)}, numberOrText)
}

func (c *call) semanticVersion(text string) value.List {
	part := c.versionParts(`(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(?:-([\w.-]+))?(?:\+[\w.-]+)?`, text)
	key := append(mapItems([]string{part(1), part(2), part(3)}, numberOrText), value.Bool(part(4) == ""))
	for label := range strings.SplitSeq(part(4), ".") {
		key = append(key, value.Bool(isText(numberOrText(label))), numberOrText(label))
	}
	return key
}

func (c *call) pythonVersion(text string) value.List {
	part := c.versionParts(`v?(?:(\d+)!)?(\d+(?:\.\d+)*)(?:[-_.]?(alpha|a|beta|b|preview|pre|c|rc)[-_.]?(\d*))?`+
		`(-(\d+)|[-_.]?(?:post|rev|r)[-_.]?(\d*))?([-_.]?dev[-_.]?(\d*))?(?:\+([a-z0-9._-]+))?`,
		strings.ToLower(strings.TrimSpace(text)))
	release := mapItems(strings.Split(part(2), "."), numberOrText)
	for len(release) > 0 && release[len(release)-1] == value.Int(0) {
		release = release[:len(release)-1]
	}
	stage := value.Int(3)
	if part(3) != "" {
		stage = value.Int(min(part(3)[0]-'a', 2))
	} else if part(5) == "" && part(8) != "" {
		stage = -1
	}
	return value.List{
		numberOrText(part(1)),
		release,
		stage,
		numberOrText(part(4)),
		value.Bool(part(5) != ""),
		numberOrText(part(6) + part(7)),
		value.Bool(part(8) == ""),
		numberOrText(part(9)),
		value.Text(part(10)),
	}
}
