package configparser

import (
	"strings"
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

func TestValues(t *testing.T) {
	for text, want := range map[string]string{
		"[s]\nK: v\n  more\n\n  last\n":        "v\nmore\n\nlast",
		"[s]\nk = %(A)s%%\n[DEFAULT]\na = 5\n": "5%",
		"[s]\nk = 1\nK = 2\n":                  "Duplicate option",
		"[s]\n[s]\n":                           "Duplicate section",
		"k = v\n":                              "beneath a [section]",
		"[s]\nk = 5%\n":                        "must be doubled",
		"[s]\nk = %(k)s\n":                     "too deeply",
	} {
		var dialect Dialect
		var got value.Value
		sections, err := dialect.Parse(text)
		if err == nil {
			section := sections.Map("s")
			got, err = dialect.Interpolate(section, value.Text(section.Text("k")))
		}
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && value.String(got) != want {
			t.Errorf("%q gives %v, %v; want %q", text, got, err, want)
		}
	}
}
