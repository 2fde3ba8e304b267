package console

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/lang/timespan"
	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
)

// notices are what a page may say of the action that led to it. A link can choose one, but not its words.
var notices = map[string]string{
	"saved":    "Saved.",
	"deleted":  "Deleted.",
	"rotated":  "Every secret is now encrypted under a new key. Make a new backup: the earlier ones hold the old key.",
	"password": "Your password has been changed. Sign in with the new one.",
}

func stateWords(state fmt.Stringer) string {
	return strings.ReplaceAll(rollout.EnumName(state), "_", " ")
}

// toneOf gives the colour of a state's word.
func toneOf(word string) string {
	switch word {
	case "succeeded", "passed", "connected", "converged", "repaired":
		return "good"
	case "failed", "unreachable", "failing", "missing", "not rolled back":
		return "bad"
	case "running", "soaking", "rolling back", "cancelling":
		return "busy"
	case "awaiting approval", "paused", "held", "rolled back", "changed", "would change", "drifted", "disconnected":
		return "wait"
	}
	return "idle"
}

type whole interface{ ~int | ~uint32 | ~uint64 }

func digits[N whole](n N) string { return message.NewPrinter(language.English).Sprintf("%d", n) }

func counted[N whole](n N, noun string) string {
	return digits(n) + " " + noun + either(n == 1, "", "s")
}

func either(first bool, one, other string) string {
	if first {
		return one
	}
	return other
}

func person(caller string) string { return strings.TrimPrefix(caller, authz.UserPrefix) }

func pathTo(section, name string, more ...string) string {
	return strings.Join(append([]string{"", section, url.PathEscape(name)}, more...), "/")
}

func stamp(t *timestamppb.Timestamp) string { return t.AsTime().Format(time.RFC3339) }

func took(from, to *timestamppb.Timestamp) string {
	return timespan.Format(max(time.Second, to.AsTime().Sub(from.AsTime()).Round(time.Second)))
}

func spanText(d *durationpb.Duration) string {
	if d == nil {
		return ""
	}
	return timespan.Format(d.AsDuration())
}

func optional[N int64 | uint32](n *N) string {
	if n == nil {
		return ""
	}
	return fmt.Sprint(*n)
}

func short(id string) string { return id[:min(len(id), 10)] }

func holds(text, part string) bool {
	return strings.Contains(strings.ToLower(text), strings.ToLower(part))
}

// window is one page of a long list.
type window struct{ from, to, total, size int }

func paged[T any](v *visit, all []T, size int) ([]T, window) {
	from := int(min(v.number("from"), uint64(max(0, len(all)-1))))
	w := window{from, min(len(all), from+size), len(all), size}
	return all[w.from:w.to], w
}
