package edits

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// parse reads a group if the text has variables, and otherwise a template.
func parse(t *testing.T, like, text string) proto.Message {
	var m proto.Message = &apiv1.Template{}
	if strings.Contains(like, "variables") {
		m = &apiv1.VariableGroup{}
	}
	if err := prototext.Unmarshal([]byte(text), m); err != nil {
		t.Fatal(err)
	}
	return m
}

func TestDiffSaysWhatChangedAndNoSecret(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{`playbook: "a.yml" tags: "x"`, `playbook: "b.yml" become: true`,
			`playbook: "a.yml" → "b.yml"; tags: ["x"] → none; become: false → true`},
		{`policy {approval: APPROVAL_OTHER}`, `policy {soak {seconds: 600}}`,
			`policy.soak: none → 10m; policy.approval: other → none`},
		{`notifications {url: "https://chat.test/hidden1"}`, `notifications {url: "https://chat.test/hidden2"}`,
			`removed the notification to chat.test; added the notification to chat.test`},
		{`variables {name: "a" kind: "text" value: "1"}`, `variables {name: "a" kind: "text" value: "2\n"}`,
			`the variable a, value: "1" → "2\n"`},
		{`variables {name: "a" kind: "text" value: "hidden"}`, `variables {name: "a" kind: "secret"}`,
			`the secret variable a, kind: "text" → "secret"; the secret variable a, value changed`},
		{`survey {variable: "a"} survey {variable: "b"}`, `survey {variable: "b"} survey {variable: "a"}`,
			`put its rows in another order`},
	} {
		if got := Summary(Diff(parse(t, c.before, c.before), parse(t, c.before, c.after))); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

func TestMergeTakesOnlyWhatWasTouched(t *testing.T) {
	for _, c := range []struct{ from, to, onto, want string }{
		{`limit: "a"`, `limit: "b"`, `limit: "a" playbook: "new.yml"`, `limit: "b" playbook: "new.yml"`},
		{`tags: ["a", "b"]`, `tags: ["b", "c"]`, `tags: ["a", "b", "d"]`, `tags: ["b", "d", "c"]`},
		{`policy {by: "x"}`, `policy {}`, `policy {by: "x" spread: "y"}`, `policy {spread: "y"}`},
		{`variables {name: "a" value: "1"}`, `variables {name: "a" value: "2"}`,
			`variables {name: "a" value: "1"} variables {name: "b" kind: "secret"}`,
			`variables {name: "a" value: "2"} variables {name: "b" kind: "secret"}`},
		{`variables {name: "a"} variables {name: "b"}`, `variables {name: "a"} variables {name: "b"} variables {name: "c"}`,
			`variables {name: "b"}`, `variables {name: "b"} variables {name: "c"}`},
		{`variables {name: "a" value: "x\ny"}`, `variables {name: "b" value: "x\nz"}`,
			`variables {name: "a" value: "x\r\ny"}`, `variables {name: "b" value: "x\r\nz"}`},
		{`schedules {cron: "@daily"}`, `schedules {cron: "@hourly"}`, `schedules {cron: "@hourly" why_run: true}`,
			`schedules {cron: "@hourly" why_run: true}`},
	} {
		got, orphans := Merge(parse(t, c.from, c.from), parse(t, c.from, c.to), parse(t, c.from, c.onto))
		if !proto.Equal(got, parse(t, c.from, c.want)) || len(orphans) > 0 {
			t.Errorf("got  %v and %q\nwant %s", got, orphans, c.want)
		}
	}
}

func TestMergeBringsBackNoRowThatIsGone(t *testing.T) {
	for _, c := range []struct{ from, to, onto, orphan string }{
		{`schedules {cron: "@daily" why_run: true}`, `schedules {cron: "@daily"}`,
			`schedules {cron: "@hourly" why_run: true}`, "schedule @daily"},
		{`schedules {cron: "@daily"}`, `schedules {cron: "@weekly"}`, `schedules {cron: "@hourly"}`, "schedule @daily"},
		{`notifications {url: "https://chat.test/old"}`, `notifications {url: "https://chat.test/old" events: "ended"}`,
			``, "notification to chat.test"},
		{`variables {name: "a" value: "1"}`, `variables {name: "a" value: "2"}`, `variables {name: "b" value: "1"}`,
			"variable a"},
	} {
		got, orphans := Merge(parse(t, c.from, c.from), parse(t, c.from, c.to), parse(t, c.from, c.onto))
		if !proto.Equal(got, parse(t, c.from, c.onto)) || strings.Join(orphans, "; ") != c.orphan {
			t.Errorf("%s: got %v and %q", c.to, got, orphans)
		}
	}
}

func TestMergeOfRandomGroupsKeepsEitherSideWhenTheOtherIsUnchanged(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	group := func() *apiv1.VariableGroup {
		g := &apiv1.VariableGroup{Description: []string{"", "a\nb", "a\r\nb"}[random.IntN(3)]}
		for _, name := range random.Perm(5)[:random.IntN(5)] {
			g.Variables = append(g.Variables, &apiv1.Variable{Name: fmt.Sprint(name), Value: fmt.Sprint(random.IntN(2))})
		}
		return g
	}
	for range 2000 {
		base, other := group(), group()
		mine, myOrphans := Merge(base, other, base)
		theirs, theirOrphans := Merge(base, base, other)
		if !proto.Equal(mine, other) || !proto.Equal(theirs, other) || len(myOrphans)+len(theirOrphans) > 0 {
			t.Fatalf("%v and %v", base, other)
		}
		if proto.Equal(base, other) != (len(Diff(base, other)) == 0) {
			t.Fatalf("%v and %v differ by %v", base, other, Diff(base, other))
		}
	}
}

func TestAHistoryForgetsOldEditsAndStillRefusesThem(t *testing.T) {
	first := History{}.After("ada", nil)
	h := first.After("bob", []Change{{Text: "one"}})
	if got := ConflictOf(h.Check("it", first.Version)).GetChanges(); len(got) != 1 || got[0] != "one, by bob" {
		t.Errorf("got %q", got)
	}
	for range mostEdits {
		h = h.After("bob", nil)
	}
	if len(h.Edits) != mostEdits || h.Check("it", first.Version) == nil {
		t.Errorf("it has %d edits, or takes a version that it has forgotten", len(h.Edits))
	}
	if h.Check("it", h.Version) != nil || h.Check("it", "") != nil {
		t.Error("the present version, or none, was refused")
	}
}
