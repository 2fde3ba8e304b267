package jinja

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// survives fails on a crash, and on a result that is not plain data.
func survives(t *testing.T, text string, v value.Value, err error) {
	t.Helper()
	if crash, ok := errors.AsType[runtime.Error](err); ok {
		t.Errorf("%s: %v", text, crash)
	} else if err == nil && v != Omit && slices.ContainsFunc(scalars(v), func(v value.Value) bool { return v == nil || v.Kind() == value.KindOpaque }) {
		t.Errorf("%s gave %#v", text, v)
	}
}

func TestEveryBuiltinTakesAnyOperand(t *testing.T) {
	values := strings.Fields(
		`0 1 -1 3 2**62 2**70 -2.5 '' 'a' 'é,%s{}' '10.0.0.0/8' '\\' none true nope omit [] l m half {} vms (1,'a') [[1,2]] day ts-ts 'a'.encode() 'a'|e l.count [none]`)
	random := rand.New(rand.NewPCG(1, 2))
	c := newContext()
	c.Secrets = &secretList{"é,%s"}
	pick := func() string { return "(" + values[random.IntN(len(values))] + ")" }
	try := func(joint string, table map[string]*builtin) {
		for _, name := range slices.Sorted(maps.Keys(table)) {
			for i := 0; i < 150 && name != "password_hash"; i++ {
				text := "{{ " + pick() + joint + name + "(" + strings.Join([]string{pick(), pick(), pick()}[:i%4],
					", ") + ") }}"
				v, err := inline(c, text)
				survives(t, text, v, err)
			}
		}
	}
	tables := c.Env.tables()
	try(" | ", tables.filters)
	try(" is ", tables.tests)
	try(" and ", tables.globals)
	for _, methods := range []map[string]*builtin{tables.textMethods, tables.listMethods, tables.mapMethods, tables.timestampMethods} {
		try(".", methods)
	}
	for _, operator := range strings.Fields("+ - * / // % ** ~ == < in") {
		try(" ", map[string]*builtin{operator: nil})
	}
}

func TestDataSurvivesBeingWrittenAndRead(t *testing.T) {
	pieces := []string{
		"a",
		" ",
		"\n",
		": ",
		"#",
		"'",
		`"`,
		"é",
		"😀",
		"\t",
		"yes",
		"1",
		"- ",
		"{{ 1 }}",
		",",
		`\`,
		"lorem ipsum dolor sit amet and so on ",
	}
	random := rand.New(rand.NewPCG(3, 4))
	text := func() (s value.Text) {
		for range random.IntN(8) {
			s += value.Text(pieces[random.IntN(len(pieces))])
		}
		return s
	}
	c := newContext()
	for range 500 {
		data := value.List{
			text(),
			value.NewMap(1).Put(text(), value.List{text(), value.Float(random.ExpFloat64() * 1e-4), value.Null{}}),
		}
		c.Scope = mapScope{value.NewMap(1).Set("v", data)}
		for _, trip := range []string{"to_yaml | from_yaml", "to_nice_yaml | from_yaml", "to_nice_json | from_json", "to_json | from_yaml"} {
			if got, err := inline(c, "{{ v | "+trip+" }}"); err != nil || !value.Equal(got, data) {
				t.Fatalf("%s | %s gave %s, %v", value.Repr(data), trip, value.Repr(got), err)
			}
		}
	}
}

func FuzzTemplate(f *testing.F) {
	for _, tc := range readCases() {
		f.Add(tc.template)
	}
	c := newContext()
	f.Fuzz(func(t *testing.T, text string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		c.Ctx = ctx
		v, err := inline(c, text)
		survives(t, text, v, err)
		e := NewExpr(text, source.Pos{})
		if _, err := e.Uses(); err == nil {
			v, err = c.Eval(e)
			survives(t, text, v, err)
		}
	})
}
