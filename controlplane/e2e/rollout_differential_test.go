package e2e

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// -seed chooses the cases. The last three flags narrow down one that fails.
var (
	playbookCount = flag.Int("playbooks", fewerIfRacing(30, 8), "how many generated playbooks are compared between run and rollout")
	maxPlays      = flag.Int("plays", 5, "the most plays in one of them")
	fixedWaves    = flag.String("waves", "", "the waves of every compared rollout, in place of random ones")
	killSignals   = flag.String("kills", "KILL,TERM", "the signals that its server may get: KILL, TERM, both or none")
)

// casesAtOnce is more than -parallel gives, since the cases mostly wait for nodes to reconnect.
const casesAtOnce = 6

// On the nodes, a rollout does what muster run does, whatever its waves and however often its server is killed.
func TestRolloutsDoWhatRunDoes(t *testing.T) {
	heavy(t, "it kills servers")
	var cases errgroup.Group
	cases.SetLimit(casesAtOnce)
	add := func(name string, stream int, compare func(*testing.T, *rand.Rand)) {
		cases.Go(func() error {
			t.Run(name, func(t *testing.T) {
				t.Logf("to repeat it: -seed %d -run '%s$'", *expressionSeed, t.Name())
				compare(t, rand.New(rand.NewPCG(*expressionSeed, uint64(stream))))
			})
			return nil
		})
	}
	for i := range *playbookCount {
		strategy := []string{"linear", "free"}[i%2]
		add(fmt.Sprint("generated-", i), i, func(t *testing.T, random *rand.Rand) {
			compareGenerated(t, random, strategy)
		})
	}
	language := languageCases(t)
	today := todaysShare(t, language, fewerIfRacing(len(language), 12))
	for i, path := range language {
		if !slices.Contains(today, path) {
			continue
		}
		name := strings.TrimSuffix(filepath.Base(path), ".txtar")
		add("language-"+name, -1-i,
			func(t *testing.T, random *rand.Rand) { compareLanguageCase(t, random, name, path) })
	}
	_ = cases.Wait() // Each case reports for itself.
}

func compareGenerated(t *testing.T, random *rand.Rand, strategy string) {
	project := generateProject(random, strategy, *maxPlays)
	f := newRolloutFleet(t, strings.Join(generatedNodes, " "), project.files)
	out := f.shared + "/out"
	args := []string{"site.yml", "-i", "hosts", "-e", "out=" + out}
	defer func() {
		if t.Failed() {
			t.Log(project)
		}
	}()

	// The run has a copy of the project, since it writes in it.
	f.resetOut()
	code, runLog := newWorkspace(t, project.files).tryRun(append(args, randomObserving(random)))
	want := readTree(t, out)
	wantCommands := parseCommands(t, want[commandsFile])

	f.resetOut()
	id := f.startCompared(randomWaves(random), append(args, "-i", "enrolled", randomObserving(random)))
	commands := func() []command { return parseCommands(t, f.rawOut(commandsFile)) }
	for _, after := range randomMoments(random, len(wantCommands)) {
		eventually(t, "the rollout moves", func() bool { return len(commands()) >= after || f.hasEnded(id) })
		f.strike(id, random, func() bool { return project.mayBeLocal(commands(), wantCommands) })
	}
	f.wantEndingLike(id, code)

	got := readTree(t, out)
	wantSameCommands(t, wantCommands, commands())
	delete(want, commandsFile)
	delete(got, commandsFile)
	wantSameFiles(t, want, got)
	f.logBothIfFailed(id, runLog)
}

// resetOut leaves only an empty list of commands, to which the worker's user can add too.
func (f *rolloutFleet) resetOut() {
	f.t.Helper()
	emptyDirectory(f.t, f.shared+"/out")
	f.putShared(commandsFile)
}

func (f *rolloutFleet) rawOut(name string) string {
	data, _ := os.ReadFile(f.shared + "/out/" + name)
	return string(data)
}

// tryRun is muster run on this machine, in which hosts may fail.
func (w *workspace) tryRun(args []string) (code int, log string) {
	w.t.Helper()
	cmd := w.command("muster", append([]string{"run", "-c", "local"}, args...)...)
	output, err := cmd.CombinedOutput()
	code = cmd.ProcessState.ExitCode()
	if code != 0 && code != 2 {
		w.t.Fatalf("muster run %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return code, string(output)
}

func randomObserving(random *rand.Rand) string {
	return "--observe-ahead=" + oneOf(random, "always", "always", "never")
}

func randomWaves(random *rand.Rand) string {
	sizes := make([]string, 1+random.IntN(3))
	for i := range sizes {
		sizes[i] = oneOf(random, "1", "1", "2", "3", "25%", "50%")
	}
	return strings.Join(sizes, ",")
}

// startCompared starts a rollout that, like muster run, goes on past failed hosts and may delegate to any.
func (f *rolloutFleet) startCompared(waves string, args []string) (id string) {
	f.t.Helper()
	args = slices.Concat(args,
		[]string{"-c", "local", "--max-failures", "100%", "--delegates", "all", "--grace", "10m"})
	args = append(args, "--on-failure", "pause", "--waves", cmp.Or(*fixedWaves, waves))
	f.t.Log("muster rollout start", strings.Join(args, " "))
	// The id follows any warnings of the compiler.
	said := strings.Fields(f.start(args...))
	id = said[len(said)-1]
	go f.resumeEachPause(id)
	return id
}

// resumeEachPause takes a rollout past the waves in which every host failed, which no budget does.
func (f *rolloutFleet) resumeEachPause(id string) {
	for ctx := f.t.Context(); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		r := f.get(id)
		if r.GetFinished() != nil {
			return
		}
		if r.GetPaused() {
			_, _ = f.api.ResumeRollout(ctx, &apiv1.ResumeRolloutRequest{Id: id}) // The server may be down.
		}
	}
}

// randomMoments draws up to three numbers of commands, in rising order.
func randomMoments(random *rand.Rand, commands int) []int {
	moments := make([]int, 1+random.IntN(3))
	for i := range moments {
		moments[i] = random.IntN(commands + 1)
	}
	slices.Sort(moments)
	return moments
}

func (f *rolloutFleet) hasEnded(id string) bool { return f.get(id).GetFinished() != nil }

// strike restarts the server within the next moments. It never sends SIGKILL while
// a call may be running on the server's own machine, whose outcome would truly be unknown.
func (f *rolloutFleet) strike(id string, random *rand.Rand, mayBeLocal func() bool) {
	f.t.Helper()
	time.Sleep(time.Duration(random.IntN(40_000)) * time.Microsecond)
	prefersKill := random.IntN(3) > 0
	mayKill := strings.Contains(*killSignals, "KILL")
	mayTerminate := strings.Contains(*killSignals, "TERM")
	if f.hasEnded(id) {
		return
	}
	// A stopped server journals nothing, so no call begins between the look and the kill.
	f.signalServer(syscall.SIGSTOP)
	switch {
	case mayKill && (prefersKill || !mayTerminate) && !mayBeLocal():
		f.t.Log("SIGKILL")
		f.signalServer(syscall.SIGKILL)
	case mayTerminate:
		f.t.Log("SIGTERM")
		f.signalServer(syscall.SIGCONT)
		f.signalServer(syscall.SIGTERM)
	default:
		f.signalServer(syscall.SIGCONT)
		return
	}
	f.restartOnceStopped()
}

// wantEndingLike waits for the end. Failed hosts are within the budget, so only a clean run says which end it must be.
func (f *rolloutFleet) wantEndingLike(id string, runCode int) {
	f.t.Helper()
	eventually(f.t, "the rollout ends", func() bool { return f.hasEnded(id) })
	var failed []string
	for _, host := range f.hosts(id) {
		state := host.GetState()
		if state == apiv1.HostState_HOST_STATE_FAILED || state == apiv1.HostState_HOST_STATE_UNREACHABLE {
			failed = append(failed, host.GetName())
		}
	}
	state := f.get(id).GetState()
	clean := state == apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED && len(failed) == 0
	if clean != (runCode == 0) {
		f.t.Errorf("run exited with %d, and the rollout ended as %s with the failed hosts %v", runCode, state, failed)
	}
}

func (f *rolloutFleet) logBothIfFailed(id, runLog string) {
	f.t.Helper()
	if f.t.Failed() {
		f.t.Logf("the run:\n%s\nthe rollout:\n%s", runLog, f.rollout(0, "logs", id))
	}
}

// wantSameCommands holds each host to the same commands in the same order, and the plays to their order.
func wantSameCommands(t *testing.T, want, got []command) {
	t.Helper()
	byHost := func(commands []command) map[string]string {
		lines := map[string]string{}
		for _, c := range commands {
			lines["the commands of "+c.host] += fmt.Sprintln(c.play, c.text)
		}
		return lines
	}
	wantSameFiles(t, byHost(want), byHost(got))
	for i := 1; i < len(got); i++ {
		if got[i].play < got[i-1].play {
			t.Errorf("play %d ran on %s after play %d had run on %s", got[i].play, got[i].host, got[i-1].play,
				got[i-1].host)
		}
	}
}

func wantSameFiles(t *testing.T, want, got map[string]string) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(want)) {
		content, exists := got[name]
		if !exists {
			t.Errorf("only the run left %s:\n%.2000s", name, want[name])
		} else if content != want[name] {
			t.Errorf("%s, after the run:\n%.2000s\nand after the rollout:\n%.2000s", name, want[name], content)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(got)) {
		if _, exists := want[name]; !exists {
			t.Errorf("only the rollout left %s:\n%.2000s", name, got[name])
		}
	}
}

// readTree returns the content of each regular file beneath dir.
func readTree(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// emptyDirectory keeps the directory itself, which processes may be working in.
func emptyDirectory(t *testing.T, dir string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	if err != nil {
		t.Fatal(err)
	}
}
