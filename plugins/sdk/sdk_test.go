package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/musterfleet/muster/plugins/sdk"
	"github.com/musterfleet/muster/plugins/sdk/sdktest"
)

func doing(run func(context.Context, *sdk.Task) (sdk.Result, error)) sdk.Feature {
	return sdk.NewAction("probe",
		func(ctx context.Context, task *sdk.Task, _ struct{}) (sdk.Result, error) { return run(ctx, task) })
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("want an error with %q, got %v", part, err)
	}
}

func TestTheStructValidatesArguments(t *testing.T) {
	type args struct {
		Name  string `arg:"name,required" alias:"title"`
		State string `arg:"state" default:"present" choices:"present,absent"`
		Port  int    `arg:"port" exclusive:"where"`
		Path  string `arg:"path" exclusive:"where"`
		Key   string `arg:"key,secret"`
	}
	var got args
	action := sdk.NewAction("site",
		func(_ context.Context, _ *sdk.Task, a args) (sdk.Result, error) { got = a; return sdk.Result{}, nil })
	host := sdktest.NewHost(t)
	host.Run(action, sdk.Args{"title": "shop", "port": "80", "key": "open-sesame"})
	want := (args{Name: "shop", State: "present", Port: 80, Key: "open-sesame"})
	if got != want || host.Mask(got.Key) != "$REDACTED$" {
		t.Errorf("got %+v, with the key shown as %s", got, host.Mask(got.Key))
	}
	for want, given := range map[string]sdk.Args{
		`did you mean "port"?`: {"name": "x", "prot": 1},
		"name":                 {},
		"absent":               {"name": "x", "state": "gone"},
		"integer":              {"name": "x", "port": "eighty"},
		"path":                 {"name": "x", "port": 1, "path": "/"},
	} {
		_, err := host.Try(t.Context(), action, given)
		wantError(t, err, want)
	}
}

func TestVariablesAreConvertedAndDugInto(t *testing.T) {
	host := sdktest.NewHost(t,
		sdktest.Vars{"port": "80", "on": "yes", "db": map[string]any{"hosts": []string{"a", "b"}, "size": 2}})
	host.Run(doing(func(ctx context.Context, task *sdk.Task) (sdk.Result, error) {
		var (
			port   int
			on     bool
			second string
			db     struct{ Hosts []string }
		)
		err := errors.Join(task.Var(ctx, "port", &port), task.Var(ctx, "on", &on), task.Var(ctx, "db.hosts.1", &second),
			task.Var(ctx, "db", &db))
		if got := fmt.Sprintf("%v %v %v %v", port, on, second, db); got != "80 true b {[a b]}" {
			t.Errorf("got %s", got)
		}
		for _, name := range []string{"absent", "db.absent"} {
			if err := task.Var(ctx, name, &second); !errors.Is(err, sdk.ErrUndefined) {
				t.Errorf("%s: %v", name, err)
			}
		}
		wantError(t, task.Var(ctx, "db", &port), "the variable db: expected an integer")
		return sdk.Result{}, err
	}), nil)
}

func TestTemplatesFilesAndTheTemporaryDirectory(t *testing.T) {
	host := sdktest.NewHost(t, sdktest.Vars{"a": 1, "b": 1},
		sdktest.Files{"files/key": "KEY", "templates/t.j2": "{{ a }}{{ b }}"})
	var dir string
	host.Run(doing(func(ctx context.Context, task *sdk.Task) (_ sdk.Result, err error) {
		file, fileErr := task.RenderFile(ctx, "t.j2", sdk.Values{"b": "{{ a }}"})
		text, textErr := task.Render(ctx, "{{ a + 1 }}")
		key, keyErr := task.ReadFile(ctx, "key")
		if got := file + " " + text + " " + string(key); got != "1{{ a }} 2 KEY" {
			t.Errorf("got %q", got)
		}
		if _, err := task.ReadFile(ctx, "absent"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a missing file: %v", err)
		}
		dir, err = task.TempDir(ctx)
		return sdk.Result{}, errors.Join(err, fileErr, textErr, keyErr)
	}), nil)
	if _, err := os.Stat(dir); dir == "" || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%q is left: %v", dir, err)
	}
}

func TestAWrappedFailureKeepsTheModulesValues(t *testing.T) {
	host := sdktest.NewHost(t)
	host.Handle("command", func(context.Context, sdk.Args) (sdk.Result, error) {
		return sdk.Result{Changed: true, Values: sdk.Values{"rc": 3}}, errors.New("non-zero return code")
	})
	result, err := host.Try(t.Context(), doing(func(ctx context.Context, task *sdk.Task) (sdk.Result, error) {
		_, err := task.Run(ctx, "command", nil)
		return sdk.Result{}, fmt.Errorf("indexing: %w", err)
	}), nil)
	wantError(t, err, "indexing: non-zero return code")
	if result.Values["rc"] != 3 || !result.Changed {
		t.Errorf("got %+v", result)
	}
}

func TestDeferredStepsRunLastFirstAndOutliveCancellation(t *testing.T) {
	host := sdktest.NewHost(t)
	ctx, interrupt := context.WithCancel(t.Context())
	_, err := host.Try(ctx, doing(func(ctx context.Context, task *sdk.Task) (sdk.Result, error) {
		for _, name := range []string{"first", "second"} {
			task.Defer(func(ctx context.Context) error {
				_, err := task.Run(ctx, name, nil)
				return errors.Join(err, errors.New(name+" is stuck"))
			})
		}
		interrupt()
		return task.Run(ctx, "never", nil)
	}), nil)
	wantError(t, err, "context canceled; then the clean-up failed: second is stuck\nfirst is stuck")
	if calls := host.Calls(); len(calls) != 2 || calls[0].Name != "second" {
		t.Errorf("got %v", calls)
	}
}

func TestFactsModesAndMessages(t *testing.T) {
	host := sdktest.NewHost(t, sdktest.CheckMode(), sdktest.DiffMode())
	host.Run(doing(func(ctx context.Context, task *sdk.Task) (sdk.Result, error) {
		err := task.RegisterSecret(ctx, "open-sesame")
		task.Log(ctx, "say %s", "open-sesame")
		task.Warn(ctx, "careful")
		return sdk.Result{Facts: sdk.Values{"modes": []bool{task.CheckMode(), task.DiffMode()}}}, err
	}), nil)
	result := host.Run(doing(func(ctx context.Context, task *sdk.Task) (sdk.Result, error) {
		text, err := task.Render(ctx, "{{ modes }} on {{ inventory_hostname }}")
		return sdk.Result{Message: text}, err
	}), nil)
	got := append(host.Logs(), append(host.Warnings(), result.Message)...)
	if !slices.Equal(got, []string{"say $REDACTED$", "careful", "[True, True] on localhost"}) {
		t.Errorf("got %q", got)
	}
	host.WantNoCall("copy")
}

func TestGoDataBecomesValues(t *testing.T) {
	type tagged struct {
		Name string `json:"name"`
	}
	number := uint8(7)
	host := sdktest.NewHost(t)
	got := host.Run(doing(func(context.Context, *sdk.Task) (sdk.Result, error) {
		return sdk.Result{Values: sdk.Values{
			"struct": tagged{"x"}, "pointer": &number, "nil": (*int)(nil), "bytes": []byte{0xff},
			"time": time.Unix(0, 0).UTC(), "map": map[int]float32{1: 0.5},
		}}, nil
	}), nil)
	want := sdk.Values{
		"struct": map[string]any{"name": "x"}, "pointer": 7, "nil": nil, "bytes": []byte{0xff},
		"time": "1970-01-01T00:00:00Z", "map": map[string]any{"1": 0.5},
	}
	if !reflect.DeepEqual(got.Values, want) {
		t.Errorf("got %#v", got.Values)
	}

	cycle := sdk.Values{}
	cycle["self"] = cycle
	for want, values := range map[string]sdk.Values{"nests deeper": cycle, "chan int cannot be a value": {"c": make(chan int)}} {
		_, err := host.Try(t.Context(),
			doing(func(context.Context, *sdk.Task) (sdk.Result, error) { return sdk.Result{Values: values}, nil }), nil)
		wantError(t, err, want)
	}
}

func TestAFilterConvertsItsInput(t *testing.T) {
	type args struct {
		By int `arg:"by" default:"2"`
	}
	times := sdk.NewFilter("times", func(_ context.Context, n int, a args) (int, error) { return n * a.By, nil })
	host := sdktest.NewHost(t)
	if got, err := host.Apply(times, "21", nil); got != 42 || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
	_, err := host.Apply(times, []int{1}, nil)
	wantError(t, err, "its input: expected an integer, not a list")
}

func TestAModuleOnlyPredictsInCheckMode(t *testing.T) {
	touch := sdk.NewModule("touch", func(context.Context, *sdk.Node, struct{}) (sdk.Plan, error) {
		return sdk.Change("touch").By(func(context.Context) error { return errors.New("it was applied") }), nil
	})
	if !sdktest.NewHost(t, sdktest.CheckMode()).Run(touch, nil).Changed {
		t.Error("no change was predicted")
	}
	_, err := sdktest.NewHost(t).Try(t.Context(), touch, nil)
	wantError(t, err, "it was applied")
}
