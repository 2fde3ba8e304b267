package sdk

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/musterfleet/muster/plugins/internal/govalue"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

type (
	// Value is any datum, exactly as a playbook holds it.
	Value = value.Value
	// Map is a map that keeps the order of its keys.
	Map = value.Map
)

// Args are the arguments of a call. They may hold scalars, slices, maps,
// structs (as encoding/json writes them) and any [Value].
type Args map[string]any

// Values are return values or variables. They may hold what [Args] may. Those
// that come from muster hold nil, bool, int, *big.Int, float64, string, []byte,
// []any and map[string]any.
type Values map[string]any

// ErrUndefined is the cause of an error about a variable or a return value that is not there.
var ErrUndefined = errors.New("undefined")

// ArgsOf returns the entries of m, such as an action's `arg:",rest"`, to pass them on.
func ArgsOf(m *Map) Args {
	args := make(Args, m.Len())
	for name, v := range m.All() {
		args[name] = v
	}
	return args
}

// MapOf returns values as a [*Map], which a [Plan] takes. It panics on what
// cannot be a value, such as a channel.
func MapOf(values Values) *Map {
	m, err := govalue.FromMap(values)
	if err != nil {
		panic(err)
	}
	return m
}

// Decode stores v where into points. Into a string, bool, int, int64 or float64,
// it is converted as an argument would be: "yes" is true, and "80" is 80. A
// [Value] or a [*Map] takes it as it is. Anything else is filled as by encoding/json.
func Decode(v Value, into any) error { return govalue.Store(v, into) }

// Result is how an action or a call ended.
type Result struct {
	Changed bool
	Skipped bool
	// Message is the result's `msg`.
	Message string
	// Values are what `register` keeps.
	Values Values
	// Facts become variables of the host, as with set_fact, when an action returns them.
	Facts Values

	// received keeps the order of the maps in values that are handed on untouched.
	received action.Result
}

// Get is [Decode] for the return value at a dotted path, such as "stat.exists".
func (r Result) Get(path string, into any) error {
	name, _, _ := strings.Cut(path, ".")
	top, found := r.Values[name]
	if !found {
		return fmt.Errorf("the return value %s is %w", name, ErrUndefined)
	}
	v, err := restore(r.received.Values, name, top)
	if err != nil {
		return err
	}
	return dig("the return value", v, path, into)
}

// Text returns the return value at a dotted path as text, or "" when there is none.
func (r Result) Text(path string) (text string) {
	_ = r.Get(path, &text) // Whatever is there can be text.
	return text
}

// dig stores what path leads to, given the value of its first part.
func dig(what string, top Value, path string, into any) error {
	v, found := top, true
	if _, rest, nested := strings.Cut(path, "."); nested {
		v, found = value.Dig(top, rest)
	}
	if !found {
		return fmt.Errorf("%s %s is %w", what, path, ErrUndefined)
	}
	if err := Decode(v, into); err != nil {
		return fmt.Errorf("%s %s: %w", what, path, err)
	}
	return nil
}

// Failure is an error with a result. [Task.Run] gives one for a call that
// failed. An action or a module that returns one, wrapped or not, fails with
// its values and with the text of the outermost error.
type Failure struct {
	Result Result
}

func (f *Failure) Error() string { return cmp.Or(f.Result.Message, "the call failed") }

func importResult(r action.Result) Result {
	result := Result{
		Changed:  r.Changed,
		Skipped:  r.Skipped,
		Message:  r.Message,
		Values:   govalue.PlainMap(r.Values),
		received: r,
	}
	if r.Facts.Len() > 0 {
		result.Facts = govalue.PlainMap(r.Facts)
	}
	if r.Message != "" {
		delete(result.Values, "msg") // Two copies would part ways.
	}
	return result
}

func (r Result) export() (action.Result, error) {
	values, err := restoreAll(r.received.Values, r.Values)
	if err != nil {
		return action.Result{}, fmt.Errorf("the result's values: %w", err)
	}
	facts, err := restoreAll(r.received.Facts, r.Facts)
	if err != nil {
		return action.Result{}, fmt.Errorf("the result's facts: %w", err)
	}
	return action.Result{Changed: r.Changed, Skipped: r.Skipped, Message: r.Message, Values: values, Facts: facts}, nil
}

func restoreAll(received *Map, current Values) (*Map, error) {
	restored := value.NewMap(len(current))
	for _, name := range slices.Concat(received.Names(), slices.Sorted(maps.Keys(current))) {
		if data, ok := current[name]; ok && !restored.Has(name) {
			v, err := restore(received, name, data)
			if err != nil {
				return nil, err
			}
			restored.Set(name, v)
		}
	}
	return restored, nil
}

// restore converts current, unless it is still what was received under name.
func restore(received *Map, name string, current any) (Value, error) {
	if original, ok := received.Get(name); ok && reflect.DeepEqual(govalue.Plain(original), current) {
		return original, nil
	}
	return govalue.From(current)
}
