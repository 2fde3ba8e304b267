package action

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// connect serves one action in memory, where synctest's clock applies.
func connect(t *testing.T, run func(context.Context, Host, Invocation) (Result, error)) *Client {
	t.Helper()
	listener := bufconn.Listen(1 << 16)
	server := NewServer(Plugin{Actions: []Action{{Name: "probe", Run: run}}})
	go func() { _ = server.Serve(listener) }()
	conn, err := grpc.NewClient(
		"passthrough:memory",
		append(
			DialOptions(mask.NewSet()),
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(
				func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
		)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = conn.Close()
		server.Stop()
	})
	return NewClient(conn)
}

// slowHost has calls that run until they are cancelled, and no files.
type slowHost struct {
	Host
	missing error
}

func (slowHost) Run(ctx context.Context, _ Call) (Result, error) {
	<-ctx.Done()
	time.Sleep(time.Second)
	return Result{Failed: true, Message: "killed"}, nil
}

func (h slowHost) FindFile(context.Context, string, string) (string, error) { return "", h.missing }

func TestACancelledActionGetsABoundedTime(t *testing.T) {
	for name, c := range map[string]struct {
		after func(context.Context, Host, Invocation) (Result, error)
		took  time.Duration
		want  string
	}{
		"it stops": {func(ctx context.Context, _ Host, _ Invocation) (Result, error) { return Result{}, ctx.Err() }, 0, "cancelled"},
		"it hangs": {func(context.Context, Host, Invocation) (Result, error) {
			time.Sleep(time.Hour)
			return Result{}, nil
		}, Patience, "hung"},
		"it cleans up in silence": {func(_ context.Context, _ Host, invocation Invocation) (Result, error) {
			invocation.CleaningUp()
			time.Sleep(CleanUpTime / 2)
			return Result{}, errors.New("cleaned up")
		}, CleanUpTime / 2, "cleaned up"},
		"its clean-up never ends": {func(ctx context.Context, host Host, _ Invocation) (Result, error) {
			return host.Run(context.WithoutCancel(ctx), Call{})
		}, CleanUpTime + time.Second, "still cleaning up 60 seconds after"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				client := connect(t, func(ctx context.Context, host Host, invocation Invocation) (Result, error) {
					cancel()
					<-ctx.Done()
					return c.after(ctx, host, invocation)
				})
				began := time.Now()
				_, err := client.Run(ctx, "probe", slowHost{}, Invocation{})
				if err == nil || !strings.Contains(err.Error(), c.want) || time.Since(began) != c.took {
					t.Errorf("got %v after %v", err, time.Since(began))
				}
				time.Sleep(time.Hour) // The bubble must see the hung action end.
			})
		})
	}
}

func TestAWithdrawnCallReturnsOnlyOnceItHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := connect(t, func(ctx context.Context, host Host, _ Invocation) (Result, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return host.Run(ctx, Call{})
		})
		result, err := client.Run(t.Context(), "probe", slowHost{}, Invocation{})
		if err != nil || result.Message != "killed" {
			t.Errorf("got %+v, %v", result, err)
		}
		time.Sleep(time.Second) // The client's idle goroutines leave.
	})
}

func TestAnErrorThatIsHandedBackKeepsItsType(t *testing.T) {
	missing := &fs.PathError{Op: "find", Path: "caf\xe9", Err: fs.ErrNotExist}
	client := connect(t, func(ctx context.Context, host Host, _ Invocation) (Result, error) {
		_, err := host.FindFile(ctx, "files", "caf\xe9")
		if !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the plugin got %v", err)
		}
		return Result{}, err
	})
	if _, err := client.Run(t.Context(), "probe", slowHost{missing: missing}, Invocation{}); !errors.Is(err, missing) {
		t.Errorf("got %#v", err)
	}
}

func TestADescriptionSurvivesTheWire(t *testing.T) {
	nested := &value.Schema{Fields: []value.Field{{Name: "inner", Type: value.TypeInt}}}
	want := Description{Name: "acme.tools", Offers: []Offer{
		{
			Kind:      KindLookup,
			Name:      "thing",
			Resumable: true,
			Doc: module.Doc{
				Summary:  "s",
				Examples: "e",
				ReadOnly: true,
				Returns:  []module.Return{{Name: "n", Type: value.TypeMap, Doc: "d"}},
			},
			Schema: &value.Schema{Open: true, Of: "copy", Fields: []value.Field{
				{
					Name:      "n",
					Aliases:   []string{"a"},
					Type:      value.TypeList,
					Elements:  value.TypeMap,
					Options:   nested,
					Required:  true,
					Secret:    true,
					FreeForm:  true,
					Default:   "x",
					Choices:   []string{"c"},
					Exclusive: []string{"g"},
					Doc:       "d",
				},
			}},
		},
	}}
	var got Description
	data, err := want.MarshalBinary()
	if err = errors.Join(err, got.UnmarshalBinary(data)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
