package yaml

import (
	"fmt"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

func parse(text string) (*Node, error) { return Parse(&source.File{Path: "f.yml", Text: text}) }

func TestValues(t *testing.T) {
	marking := Decoder{
		Text:  func(text string, _ source.Pos) value.Value { return value.Text(strings.ReplaceAll(text, "{{", "T")) },
		Vault: func(text string, _ source.Pos) value.Value { return value.Text("V" + text) },
	}
	for text, want := range map[string]string{
		"":                                     "None",
		"---\n# nothing\n":                     "None",
		"[yes, No, ON, y, yEs, ~, none, '']":   "[True, False, True, 'y', 'yEs', None, 'none', '']",
		"[0644, 0o644, 089, -010, 0x1F, 1_00]": "[420, '0o644', '089', -8, 31, 100]",
		"[1:30, 80:80, 1:09, 1:30.5, -.inf]":   "[90, '80:80', 69, 90.5, -inf]",
		"[1., .5, 1e3, 1.0e3, 1.0e+3, 1.2.3]":  "[1.0, 0.5, '1e3', '1.0e3', 1000.0, '1.2.3']",
		"123456789012345678901234567890":       "123456789012345678901234567890",
		`[!!str 12, !!int "12", !!float 1, !!binary aGk=, !!set {a}]`:      "['12', 12, 1.0, b'hi', ['a']]",
		"[2024-02-29, 2001-12-14t21:59:43.10-05:00, 2024-1-1, 2024-13-01]": "[datetime.date(2024, 2, 29), datetime.datetime(2001, 12, 14, 21, 59, 43, 100000, tzinfo=datetime.timezone(datetime.timedelta(days=-1, seconds=68400))), '2024-1-1', '2024-13-01']",
		"- &x {a: 1, b: 1}\n- &y {b: 2, c: 2}\n- {<<: [*x, *y], a: 9}":     "[{'a': 1, 'b': 1}, {'b': 2, 'c': 2}, {'b': 1, 'c': 2, 'a': 9}]",
		"{k: 1, j: 2, k: 3, on: 4, '<<': 5}":                               "{'k': 3, 'j': 2, True: 4, '<<': 5}",
		"a: |\r\n  x\r\n  é\r\nb: 1\r\n":                                   `{'a': 'x\né\n', 'b': 1}`,
		"{\n\t\"a\": [1e3, \"\\ud83d\\ude00\", null, true]\n}":             "{'a': [1000.0, '😀', None, True]}",
		`{"{{": &t "{{", u: !unsafe [*t, "{{"], v: !vault x, w: *t}`:       "{'{{': 'T', 'u': ['{{', '{{'], 'v': 'Vx', 'w': 'T'}",
		"a: \"q\"#comment\nb: 'r'#too":                                     "{'a': 'q', 'b': 'r'}",
		"a: [http://x:80/?q, b:c]":                                         "{'a': ['http://x:80/?q', 'b:c']}",
		"a: [\n  1,\n]\nb: \"x\ny\"":                                       "{'a': [1], 'b': 'x y'}",
		"a:\n  b: {\n  c: 1\n}":                                            "{'a': {'b': {'c': 1}}}",
	} {
		node, err := parse(text)
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got := value.Repr(marking.Value(node)); got != want {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}

func TestPositions(t *testing.T) {
	for _, text := range []string{"a:\n  é: 12\n", "{\"a\": {\n\"é\": 12}}"} {
		node, err := parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := node.Get("a").Get("é").Pos.String(); got != "f.yml:2:6" {
			t.Errorf("%q: the value is at %s", text, got)
		}
	}
}

func TestErrors(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	deep := strings.Repeat("[", 150) + "%s" + strings.Repeat("]", 150)
	for _, c := range []struct{ text, place, want string }{
		{"a:\n\tb: 1", "2:1", "never with tabs"},
		{"a: {{ x }}", "1:4", "starts with a template"},
		{"a: {{ x }}/y", "1:", "starts with a template"},
		{"a: b: c", "1:5", "holds a colon"},
		{"a: \"x\" y\nb: 1", "1:", "must end with that quote"},
		{"a: \"x\nb: 1", "1:4", "must end with that quote"},
		{`a: "\d"`, "1:", "double it"},
		{"a: !usafe x", "1:4", `did you mean "!unsafe"`},
		{"a: !!int x", "1:4", "does not fit"},
		{"a: &a [*a]", "1:8", "its own anchor"},
		{"a: *.txt", "1:", "put quotes"},
		{"<<: 1", "1:5", "merge key"},
		{"a: 1\n---\nb: 2", "3:1", "second YAML document"},
		{"a: 1\nb: caf\xe9", "2:7", "UTF-8"},
		{bomb, "", "limit of 2000000"},
		{strings.Repeat("[", 300) + strings.Repeat("]", 300), "1:", "limit of 200"},
		{fmt.Sprintf("a: &a "+deep+"\nb: "+deep, "x", "*a"), "2:", "limit of 200"},
	} {
		_, err := parse(c.text)
		if err == nil || !strings.HasPrefix(err.Error(), "f.yml:"+c.place) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q gave %v, want %q at %s", c.text, err, c.want, c.place)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a: &x [1, {b: *x}]", "<<: {a: 0x1}\n? b\n: |+\n c", `{"a": [1e3]}`, "!unsafe 2024-01-01 1:02:03"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		node, err := parse(text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f.yml") {
				t.Errorf("the error has no place: %v", err)
			}
			return
		}
		written := Format{}.Emit(Decoder{}.Value(node))
		if _, err := parse(written); err != nil {
			t.Errorf("%q was written as %q: %v", text, written, err)
		}
	})
}
