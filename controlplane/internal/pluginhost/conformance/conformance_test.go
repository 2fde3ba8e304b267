package conformance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// generous is for what must not run out on a busy machine. A case shortens the one limit that it means to pass.
var generous = limits{
	start:       time.Minute,
	patience:    time.Minute,
	cleanUp:     time.Minute,
	exit:        2 * time.Second,
	messageSize: 5 << 20,
}

func script(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "subject")
	// A file that this process had open for writing could be busy when another test forks.
	write := exec.Command("/bin/sh", "-c", `cat >"$0" && chmod +x "$0"`, path)
	write.Stdin = strings.NewReader("#!/bin/sh\n" + text + "\n")
	if err := write.Run(); err != nil {
		t.Fatal(err)
	}
	return path
}

// outcomes gives the rules of each status, with their reasons.
func outcomes(t *testing.T, subject Subject, within limits) map[Status]map[string]string {
	t.Helper()
	all := map[Status]map[string]string{Passed: {}, Failed: {}, Skipped: {}}
	err := checkWithin(t.Context(), subject, func(verdict Verdict) {
		all[verdict.Status][verdict.Rule] = verdict.Reason
		if verdict.Status == Failed && verdict.Hint == "" {
			t.Errorf("%s has no hint", verdict.Rule)
		}
	}, within)
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestAPluginWithoutTheSDK(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs the Go compiler")
	}
	t.Parallel()
	plain := filepath.Join(t.TempDir(), "plain")
	build := exec.Command("go", "build", "-tags=grpcnotrace", "-ldflags=-s", "-o", plain, "./testdata/plain")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	t.Run("follows every rule", func(t *testing.T) {
		got := outcomes(t, Subject{Path: plain, CallTime: time.Minute}, generous)
		if len(got[Passed]) != len(rules()) {
			t.Errorf("failed: %q, skipped: %q", got[Failed], got[Skipped])
		}
	})

	tried := map[string]bool{}
	// These mostly wait, so several run at once, whatever -parallel says.
	var cases sync.WaitGroup
	turns := make(chan struct{}, 6)
	for _, c := range []struct {
		flaw, rules, reason string
		slow                bool
	}{
		{flaw: "names no host", rules: "handshake", reason: "lacks localhost"},
		{flaw: "has no TLS", rules: "tls", reason: "Unavailable"},
		{flaw: "asks for no certificate", rules: "mutual-tls", reason: "without a certificate"},
		{flaw: "takes any certificate", rules: "mutual-tls", reason: "with another certificate"},
		{flaw: "has no health", rules: "health", reason: "NotFound"},
		{flaw: "has no namespace", rules: "describe", reason: "is not NAMESPACE.NAME"},
		{flaw: "invents a type", rules: "schemas", reason: "a type that muster does not know"},
		{flaw: "sends no Outcome", rules: "calls unknown-names", reason: "without an Outcome"},
		{flaw: "dies in a call", rules: "calls unknown-names", reason: "out of cheese"},
		{flaw: "gives no flag", rules: "calls", reason: "the test blank: its value is not a flag"},
		{flaw: "counts from zero", rules: "requests", reason: "the id 0"},
		{flaw: "runs from a test", rules: "requests", reason: "only an action"},
		{flaw: "ignores errors", rules: "refusals withdraw", reason: "no Outcome within", slow: true},
		{flaw: "forgets aliases", rules: "aliases", reason: `its alias "dest"`},
		{flaw: "takes any argument", rules: "bad-arguments modules", reason: "unknown argument"},
		{flaw: "trusts its input", rules: "bad-arguments", reason: "index out of range"},
		{flaw: "answers with a status", rules: "unknown-names", reason: "gRPC says Unknown"},
		{flaw: "keeps the usual limit", rules: "large-messages", reason: "ResourceExhausted"},
		{flaw: "serves few streams", rules: "concurrency", reason: "calls open", slow: true},
		{flaw: "hangs on Cancel", rules: "cancel", reason: "it sent nothing", slow: true},
		{flaw: "cleans up for ever", rules: "cancel", reason: "still cleaning up", slow: true},
		{flaw: "ignores Cancel", rules: "withdraw", reason: "did not withdraw", slow: true},
		{flaw: "dies with a stream", rules: "dropped-calls", reason: "exit status 1"},
		{flaw: "drops the call's id", rules: "modules", reason: "without a result"},
		{flaw: "hangs as a module", rules: "modules", reason: "did not give a Result", slow: true},
		{flaw: "writes in check mode", rules: "check-mode", reason: "the action ensure made the file"},
		{flaw: "floods", rules: "output", reason: "100,000 lines"},
		{flaw: "stays after Shutdown", rules: "shutdown", reason: "still there"},
		{flaw: "leaves its group", rules: "host-death", reason: "outlived muster"},
	} {
		want := strings.Fields(c.rules)
		tried[want[0]] = true
		cases.Go(func() {
			turns <- struct{}{}
			defer func() { <-turns }()
			t.Run(c.flaw, func(t *testing.T) {
				path := script(t, fmt.Sprintf(`PLAIN_FLAW=%q exec %q "$@"`, c.flaw, plain))
				subject := Subject{Path: path, CallTime: time.Minute}
				within := generous
				if c.slow {
					subject.CallTime = 2 * time.Second
					within.patience = 2 * time.Second
					within.cleanUp = 3 * time.Second
				}
				failed := outcomes(t, subject, within)[Failed]
				// Under short limits, a busy machine may break other rules too.
				exact := c.slow || slices.Equal(slices.Sorted(maps.Keys(failed)), want)
				if !exact || !strings.Contains(failed[want[0]], c.reason) {
					t.Errorf("want %s to fail with %q, got %q", want, c.reason, failed)
				}
			})
		})
	}
	cases.Wait()
	for _, r := range rules() {
		if !tried[r.name] {
			t.Errorf("no flaw breaks the rule %s", r.name)
		}
	}
}

func TestWhatIsNoPluginFailsTheHandshakeAlone(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"echo 'no module named grpc' >&2; exit 3": `ended (exit status 3) after printing "no module named grpc"`,
		"echo '2|1|unix|x|grpc|x'":                "its first field is 2",
		"echo '1|2|unix|x|grpc|x'":                "version 2 of the protocol",
		"echo '1|1|tcp|x|grpc|x'":                 "not on a unix socket",
		"echo '1|1|unix|x|grpc'":                  "has 5 fields",
		"echo '1|1|unix|x|netrpc|x'":              "must be grpc",
		"echo '1|1|unix|x|grpc|YQ=='":             "without the padding",
		"echo '1|1|unix|x|grpc|YQ'":               "is not DER",
	} {
		got := outcomes(t, Subject{Path: script(t, text)}, generous)
		if !strings.Contains(got[Failed]["handshake"], want) || len(got[Skipped]) != len(rules())-1 {
			t.Errorf("%s: want %q, got %q", text, want, got[Failed])
		}
	}
}

func TestSilenceEndsAtTheLimitOrAnInterrupt(t *testing.T) {
	t.Parallel()
	subject := Subject{Path: script(t, "sleep 600"), Environment: []string{"PATH"}}
	within := generous
	within.start = 50 * time.Millisecond
	if got := outcomes(t, subject, within)[Failed]["handshake"]; !strings.Contains(got, "no handshake within 50ms") {
		t.Errorf("got %q", got)
	}
	ctx, cancel := context.WithTimeout(t.Context(), within.start)
	defer cancel()
	err := Check(ctx, subject, func(verdict Verdict) { t.Errorf("it reported %v", verdict) })
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestTheManualNamesEveryRule(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/plugins.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range rules() {
		if !strings.Contains(string(manual), "\n| `"+r.name+"` |") {
			t.Errorf("the manual lacks the rule %s", r.name)
		}
	}
}
