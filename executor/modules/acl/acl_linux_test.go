package acl

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func needTools(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("not with -short: it needs setfacl")
	}
	if _, err := exec.LookPath("setfacl"); err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
}

// randomEdit returns one edit, as the module's arguments and as setfacl's.
func randomEdit(random *rand.Rand, isDir bool) (*value.Map, []string) {
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	state := pick("present", "present", "absent")
	entry := pick("u:4321", "u:4322", "g:4321", "g:root", "m:")
	options := []string{"-x"}
	if state == "present" {
		entry = pick(entry, entry, "u:", "g:", "o:") + ":" + pick("r", "rw-", "rX", "X", "---", "wx", "7", "4")
		options = []string{"-m"}
	}
	if isDir {
		entry = pick("", "d:") + entry
	}
	recalculate := pick("default", "default", "mask", "no_mask")
	options = slices.Concat(map[string][]string{"mask": {"--mask"}, "no_mask": {"-n"}}[recalculate], options)
	arguments := value.NewMap(4).Set("entry", value.Text(entry)).Set("state", value.Text(state))
	return arguments.Set("recalculate_mask", value.Text(recalculate)), append(options, entry)
}

func TestEditsAgreeWithSetfacl(t *testing.T) {
	needTools(t)
	show := func(path string) string {
		shown, err := exec.Command("getfacl", "--omit-header", "--absolute-names", path).Output()
		must(t, err)
		return strings.TrimSpace(string(shown))
	}
	random := rand.New(rand.NewPCG(1, 0))
	for round := range 16 {
		isDir := round%2 == 0
		ours, theirs := t.TempDir(), t.TempDir()
		if !isDir {
			ours, theirs = ours+"/f", theirs+"/f"
			must(t, os.WriteFile(ours, nil, 0o640), os.WriteFile(theirs, nil, 0o640))
		}
		before := show(theirs)
		for range 8 {
			arguments, options := randomEdit(random, isDir)
			refused := exec.Command("setfacl", append(options, theirs)...).Run() != nil
			call := &executorv1.Call{
				Arguments: value.MapToProto(arguments.Set("path", value.Text(ours))),
				Reply:     executorv1.Reply_REPLY_DATA,
			}
			result := module.Run(t.Context(), Module(), call, module.Services{})
			want := show(theirs)
			got := show(ours)
			if got != want || result.GetFailed() != refused || result.GetChanged() != (want != before) {
				t.Fatalf("%v on\n%s\ngave %v with\n%s\nand setfacl (refused=%t)\n%s",
					options, before, result, got, refused, want)
			}
			returned, _ := value.MapFromProto(result.GetData()).Get("acl")
			if lines := value.Texts(strings.Split(want, "\n")); !refused &&
				!strings.HasPrefix(arguments.Text("entry"), "d:") && !value.Equal(returned, lines) {
				t.Fatalf("returned %s, and getfacl printed\n%s", value.Repr(returned), want)
			}
			before = want
		}
		must(t, os.Chmod(ours, 0o700), os.Chmod(theirs, 0o700))
	}
}

// The owner of a tree swaps each directory for a link: one as it is visited, and the others before their turn.
func TestAWalkStaysInItsTree(t *testing.T) {
	top, outside, aside := t.TempDir(), t.TempDir(), t.TempDir()
	must(t, os.Mkdir(outside+"/secret", 0o700))
	for i := range 3 {
		must(t, os.MkdirAll(fmt.Sprintf("%s/%d/own", top, i), 0o700))
	}
	var visited []string
	must(t, walk(t.Context(), top, true, true, func(f *file) error {
		visited = append(visited, filepath.Base(f.path))
		if len(visited) != 2 {
			return nil
		}
		for _, name := range []string{"/0", "/1", "/2"} {
			must(t, os.Rename(top+name, aside+name), os.Symlink(outside, top+name))
		}
		return nil
	}))
	if len(visited) != 3 || visited[2] != "own" {
		t.Errorf("visited %q, want the top, one directory and what it really held", visited)
	}
}

func TestAWalkPassesOverFilesThatVanish(t *testing.T) {
	top := t.TempDir()
	must(t, os.Mkdir(top+"/a", 0o700), os.Mkdir(top+"/b", 0o700))
	visits := 0
	must(t, walk(t.Context(), top, true, true, func(*file) error {
		visits++
		if visits == 2 {
			must(t, os.Remove(top+"/a"), os.Remove(top+"/b"))
		}
		return nil
	}))
	if visits != 2 {
		t.Errorf("made %d visits, want 2", visits)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(listOfMode(0o640).with(entry{tag: namedUser, perms: read, id: 7}).encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := decode(data)
		if err != nil {
			return
		}
		if again, err := decode(l.encode()); err != nil || len(again) != len(l) {
			t.Errorf("%v came back as %v, %v", l, again, err)
		}
	})
}

func FuzzNamesSurviveEscaping(f *testing.F) {
	f.Add(`CORP\domain users`)
	f.Add(`a\040`)
	f.Fuzz(func(t *testing.T, name string) {
		if got := unescape(escaper.Replace(name)); got != name {
			t.Errorf("%q came back as %q", name, got)
		}
	})
}
