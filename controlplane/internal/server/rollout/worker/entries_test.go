package worker

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/mask"
)

func hostNames(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("web%d.eu-north.example.com", i))
	}
	return names
}

// logOf returns an event's text as it was printed, and its text and JSON as the log keeps them.
func logOf(t *testing.T, e event.Event) (printed, kept string, objects []string) {
	t.Helper()
	var text, encoded, stored strings.Builder
	report.Fanout{&report.Terminal{Out: &text, Err: &text}, report.JSON{Out: &encoded}}.Emit(e)
	for _, entry := range entriesOf(e, text.String(), encoded.String()) {
		if size := max(len(entry.GetText()), len(entry.GetJson())); size > longestListing+100 {
			t.Errorf("an entry has %d bytes", size)
		}
		stored.WriteString(entry.GetText())
		if entry.GetJson() != "" {
			objects = append(objects, entry.GetJson())
		}
	}
	return text.String(), stored.String(), objects
}

func TestTheLogKeepsEveryHostOfARecap(t *testing.T) {
	secrets := mask.NewSet()
	for _, c := range []struct{ hosts, events int }{{0, 1}, {3, 1}, {2000, 1}, {10_500, 12}} {
		names := hostNames(c.hosts)
		recap := event.Recap{Updated: 7}
		for _, name := range names {
			recap.Hosts = append(recap.Hosts, event.HostRecap{Host: secrets.Host(name), Counts: event.Counts{OK: 1}})
		}
		printed, kept, objects := logOf(t, recap)
		if kept != printed || len(objects) != c.events {
			t.Errorf("%d hosts: %d of %d bytes are kept, and %d events", c.hosts, len(kept), len(printed), len(objects))
		}
		var listed []string
		for i, object := range objects {
			var part struct {
				Hosts   []struct{ Host string }
				More    bool
				Updated int
			}
			if err := json.Unmarshal([]byte(object), &part); err != nil {
				t.Fatal(err)
			}
			if last := i == len(objects)-1; part.More == last || (part.Updated == 7) != last {
				t.Errorf("%d hosts: part %d has more=%t and updated=%d", c.hosts, i, part.More, part.Updated)
			}
			for _, host := range part.Hosts {
				listed = append(listed, host.Host)
			}
		}
		if !slices.Equal(listed, names) {
			t.Errorf("%d of %d hosts are listed", len(listed), c.hosts)
		}
	}
}

func TestTheLogKeepsEveryHostOfAnInclude(t *testing.T) {
	secrets := mask.NewSet()
	names := hostNames(30_000)
	included := event.Included{Name: secrets.Name("common.yml")}
	for _, name := range names {
		included.Hosts = append(included.Hosts, secrets.Host(name))
	}
	_, _, objects := logOf(t, included)
	var listed []string
	for _, object := range objects {
		var part struct{ Hosts []string }
		if err := json.Unmarshal([]byte(object), &part); err != nil {
			t.Fatal(err)
		}
		listed = append(listed, part.Hosts...)
	}
	if !slices.Equal(listed, names) {
		t.Errorf("%d of %d hosts are listed", len(listed), len(names))
	}
}

func TestTheLogKeepsEveryHostThatACallbackPrints(t *testing.T) {
	secrets := mask.NewSet()
	for _, c := range []struct{ hosts, width int }{{1, 0}, {5000, 80}, {50, 60_000}} {
		var lines strings.Builder
		for _, name := range hostNames(c.hosts) {
			fmt.Fprintf(&lines, "%s | %s\n", name, strings.Repeat("-", c.width))
		}
		printed, kept, _ := logOf(t, event.Printed{Text: secrets.Text(lines.String())})
		if kept != printed || kept != lines.String() {
			t.Errorf("%d hosts: %d of %d bytes are kept", c.hosts, len(kept), lines.Len())
		}
	}
}

func TestALongLineOfACallbackIsShortenedAlone(t *testing.T) {
	text := "web1 | ok\nweb2 | " + strings.Repeat("-", 1<<20) + " end\nweb3 | failed\n"
	_, kept, _ := logOf(t, event.Printed{Text: mask.NewSet().Text(text)})
	brief := strings.ReplaceAll(kept, "-", "")
	if want := "web1 | ok\nweb2 | \n[983052 bytes are not kept]\n end\nweb3 | failed\n"; brief != want {
		t.Errorf("the log keeps %q, want %q", brief, want)
	}
}
