package lookups

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// maxItems bounds the lists that a few terms can ask for.
const maxItems = 1_000_000

var errTooManyItems = fmt.Errorf("it would give more than the limit of %d items", maxItems)

// flatten opens lists, down to so many levels.
func flatten(terms []value.Value, levels int) value.List {
	flat := value.List{}
	for _, term := range terms {
		if inner, ok := term.(value.List); ok && levels > 0 {
			flat = append(flat, flatten(inner, levels-1)...)
		} else {
			flat = append(flat, term)
		}
	}
	return flat
}

func list(r request, _ none) (value.List, error)      { return r.terms, nil }
func items(r request, _ none) (value.List, error)     { return flatten(r.terms, 1), nil }
func flattened(r request, _ none) (value.List, error) { return flatten(r.terms, value.MaxDepth), nil }

func randomChoice(r request, _ none) (value.List, error) {
	if len(r.terms) == 0 {
		return nil, nil
	}
	return value.List{r.terms[rand.N(len(r.terms))]}, nil
}

func indexedItems(r request, _ none) (value.List, error) {
	pairs := flatten(r.terms, 1)
	for i, item := range pairs {
		pairs[i] = value.List{value.Int(i), item}
	}
	return pairs, nil
}

func dict(r request, _ none) (pairs value.List, err error) {
	for _, term := range r.terms {
		m, ok := term.(*value.Map)
		if !ok {
			return nil, fmt.Errorf("it needs a map, not %s", term.Kind())
		}
		for _, e := range m.Entries() {
			pairs = append(pairs, value.NewMap(2).Set("key", e.Key).Set("value", e.Value))
		}
	}
	return pairs, nil
}

func (r request) lists() ([]value.List, error) {
	if len(r.terms) == 0 {
		return nil, errors.New("it needs at least one list")
	}
	lists := make([]value.List, len(r.terms))
	for i, term := range r.terms {
		lists[i] = flatten(value.List{term}, 1)
	}
	return lists, nil
}

func nested(r request, _ none) (value.List, error) {
	lists, err := r.lists()
	rows := value.List{value.List{}}
	for _, choices := range lists {
		if len(rows)*len(choices) > maxItems {
			return nil, errTooManyItems
		}
		var longer value.List
		for _, row := range rows {
			for _, choice := range choices {
				longer = append(longer, slices.Concat(row.(value.List), flatten(value.List{choice}, 1)))
			}
		}
		rows = longer
	}
	return rows, err
}

func together(r request, _ none) (rows value.List, err error) {
	lists, err := r.lists()
	for i := 0; slices.ContainsFunc(lists, func(l value.List) bool { return i < len(l) }); i++ {
		row := make(value.List, len(lists))
		for column, l := range lists {
			row[column] = (value.Null{})
			if i < len(l) {
				row[column] = l[i]
			}
		}
		rows = append(rows, flatten(row, 1))
	}
	return rows, err
}

type subelementsOptions struct {
	SkipMissing bool `arg:"skip_missing" doc:"Pass over a map that lacks the list."`
}

func subelements(r request, options subelementsOptions) (pairs value.List, err error) {
	if len(r.terms) < 2 || len(r.terms) > 3 {
		return nil, errors.New("it needs a list of maps, and the key of a list in each")
	}
	kind := r.terms[0].Kind()
	if kind != value.KindList && kind != value.KindMap || r.terms[1].Kind() != value.KindText {
		return nil, errors.New("it needs a list or a map first, and then a key as text")
	}
	if len(r.terms) == 3 {
		flags, isMap := r.terms[2].(*value.Map)
		if !isMap {
			return nil, errors.New("its third term must be a map of options")
		}
		options, err = value.Decode[subelementsOptions]("subelements", flags, nil)
		if err != nil {
			return nil, err
		}
	}
	elements, _ := r.terms[0].(value.List)
	if byName, ok := r.terms[0].(*value.Map); ok && !byName.Bool("skipped") {
		for _, e := range byName.Entries() {
			elements = append(elements, e.Value)
		}
	}
	path := value.String(r.terms[1])
	for _, element := range elements {
		m, ok := element.(*value.Map)
		if !ok {
			return nil, fmt.Errorf("it needs maps, not %s", element.Kind())
		}
		found, present := value.Dig(m, path)
		inner, isList := found.(value.List)
		switch {
		case m.Bool("skipped"), !present && options.SkipMissing:
			continue
		case !isList:
			return nil, fmt.Errorf("an item has no list under %q; set skip_missing to pass over it", path)
		}
		rest := without(m, strings.Split(path, "."))
		for _, item := range inner {
			pairs = append(pairs, value.List{rest, item})
		}
	}
	return pairs, nil
}

func without(m *value.Map, path []string) *value.Map {
	rest := m.Clone()
	if len(path) == 1 {
		rest.Delete(path[0])
	} else if inner := m.Map(path[0]); inner != nil {
		rest.Set(path[0], without(inner, path[1:]))
	}
	return rest
}

type sequenceOptions struct {
	Start  string `arg:"start" default:"1" doc:"The first number."`
	End    string `arg:"end" exclusive:"extent" doc:"The last."`
	Count  string `arg:"count" exclusive:"extent" doc:"How many."`
	Stride string `arg:"stride" default:"1" doc:"The step."`
	Format string `arg:"format" default:"%d" doc:"A printf format for each."`
}

// shorthand reads [start-]end[/stride][:format].
func (o *sequenceOptions) shorthand(term string) {
	take := func(separator string, into *string) {
		if before, after, found := strings.Cut(term, separator); found {
			term, *into = before, after
		}
	}
	take(":", &o.Format)
	take("/", &o.Stride)
	if start, end, found := strings.Cut(term, "-"); found {
		o.Start, term = start, end
	}
	o.End = term
}

func sequence(r request, term string, options sequenceOptions) (value.List, error) {
	if term != "" {
		options.shorthand(term)
	}
	var numbers [3]int64
	for i, text := range []string{options.Start, options.Stride, options.End + options.Count} {
		var err error
		numbers[i], err = strconv.ParseInt(text, 0, 48)
		if err != nil {
			return nil, fmt.Errorf("it needs whole numbers for start, stride, and end or count, not %q", text)
		}
	}
	start := numbers[0]
	stride := numbers[1]
	count := numbers[2]
	switch end := numbers[2]; {
	case stride == 0:
		return nil, nil
	case options.Count != "":
	case end != start && (end < start) != (stride < 0):
		return nil, fmt.Errorf("a stride of %d does not lead from %d to %d", stride, start, end)
	default:
		count = (end-start)/stride + 1
	}
	if count > maxItems {
		return nil, errTooManyItems
	}
	formatted := jinja.NewExpr("format % number", source.Pos{})
	all := make(value.List, max(0, count))
	for i := range all {
		operands := value.NewMap(2).
			Set("format", value.Text(options.Format)).
			Set("number", value.Int(start+int64(i)*stride))
		var err error
		all[i], err = r.with(operands).Eval(formatted)
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}
