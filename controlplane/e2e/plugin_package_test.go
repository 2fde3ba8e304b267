package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

const thisPlatform = runtime.GOOS + "-" + runtime.GOARCH

// goWorkspace keeps the environment, in which the go command finds its caches.
func goWorkspace(t *testing.T) (w *workspace, checkout string) {
	t.Helper()
	if testing.Short() {
		t.Skip("it runs the Go compiler")
	}
	t.Parallel()
	w = newWorkspace(t, nil)
	w.env = append(os.Environ(), "PATH="+binDir+":"+os.Getenv("PATH"), "GIT_CONFIG_GLOBAL="+os.DevNull, "GOPROXY=off")
	checkout, err := filepath.Abs(repository)
	if err != nil {
		t.Fatal(err)
	}
	return w, checkout
}

// needModuleGraph is for a new module, which reads the go.mod of more dependencies than a build of muster downloads.
func needModuleGraph(w *workspace, checkout string) {
	w.t.Helper()
	graph := w.command("go", "-C", checkout, "mod", "graph")
	forMacOS := w.command("env", "GOOS=darwin", "go", "-C", checkout, "list", "-deps", "./plugins/sdk/sdktest")
	if graph.Run() != nil || forMacOS.Run() != nil {
		unavailable(w.t, "the module cache lacks part of the module graph; run go mod tidy")
	}
}

func TestAScaffoldedPluginIsCheckedPackedInstalledAndRun(t *testing.T) {
	w, checkout := goWorkspace(t)
	needModuleGraph(w, checkout)
	w.run(0, "muster", "plugin", "new", "acme.tools")
	wantNone(t, w.read("acme.tools/go.mod"), checkout)
	w.run(0, "env", "GOOS=darwin", "go", "-C", "acme.tools", "list", "-deps", "-test", ".")
	w.write("acme.tools/real_test.go", `package main

import (
	"testing"

	"github.com/musterfleet/muster/plugins/sdk"
	"github.com/musterfleet/muster/plugins/sdk/sdktest"
)

func TestForReal(t *testing.T) {
	host := sdktest.NewHost(t, sdktest.LocalExecutor(), sdktest.Files{"motd.j2": "x"})
	if !host.Run(bannerAction(), sdk.Args{"template": "motd.j2", "dest": host.Dir() + "/motd"}).Changed {
		t.Error("nothing changed")
	}
}
`)
	// These flags let the build cache serve a copy of the SDK in a new directory.
	wantAll(t, w.run(0, "env", "CGO_ENABLED=0", "go", "test", "-C", "acme.tools", "-trimpath", "-tags=grpcnotrace",
		"-vet=off", "-v", "./..."), "PASS: TestBannerNamesTheHost", "PASS: TestForReal")
	wantAll(t, w.run(0, "muster", "plugin", "check", "acme.tools"), "acme.tools 0.1.0 passes")
	packed, err := w.command("muster", "plugin", "pack", "acme.tools", "--platform", thisPlatform).Output()
	if err != nil {
		t.Fatal(err)
	}
	archive := strings.TrimSpace(string(packed))

	w.write("site/playbook.yml", w.read("acme.tools/playbook.yml"))
	w.write("site/motd.j2", w.read("acme.tools/motd.j2"))
	wantAll(t, w.run(4, "muster", "run", "site/playbook.yml"), `no module or action "acme.tools.banner"`)
	w.run(0, "muster", "plugin", "install", "--project", "site", archive)
	wantAll(t, w.run(0, "muster", "run", "site/playbook.yml"), "1/1 resources updated")
	wantAll(t, w.read("site/motd"), "Welcome to localhost.")
	wantAll(t, w.run(0, "muster", "plugin", "list", "-p", "site"), "muster.std",
		"acme.tools 0.1.0 ("+thisPlatform+") from ../"+archive, "actions: banner")

	binary := "site/.muster/plugins/acme.tools/bin/" + thisPlatform
	wantAll(t, w.run(0, "muster", "plugin", "check", binary), "pass  withdraw", "0 failed")
	wantAll(t, w.read("site/muster.lock"), "lock_version: 1")
	w.write(binary, w.read(binary)+"tampered")
	wantAll(t, w.run(4, "muster", "run", "site/playbook.yml"), "the plugin acme.tools is refused", "SHA-256",
		"muster plugin install")
	wantAll(t, w.run(1, "muster", "plugin", "list", "-p", "site"), "cannot be used")
	w.run(0, "muster", "plugin", "install", "-p", "site")
	wantAll(t, w.run(0, "muster", "run", "site/playbook.yml"), "0/1 resources updated")

	t.Run("from git", func(t *testing.T) {
		w := &workspace{t: t, dir: w.dir, env: w.env}
		git := func(args ...string) {
			w.run(
				0,
				needProgram(t, "git"),
				append(
					[]string{"-C", "acme.tools", "-c", "user.name=test", "-c", "user.email=test@example.com"},
					args...)...)
		}
		git("init", "--initial-branch", "main")
		w.write("acme.tools/.gitignore", "cache/\n*.py\n") // The SDK has both.
		git("add", ".")
		if ignored := w.run(0, "git", "-C", "acme.tools", "ls-files", "--others"); ignored != "" {
			t.Errorf("git left out:\n%s", ignored)
		}
		git("commit", "-m", "First")
		wantAll(t, w.run(0, "muster", "plugin", "install", "-p", "cloned", "file://"+w.path("acme.tools")+"#main"),
			"Cloning file://", "\nBuilding acme.tools for "+thisPlatform+"\n")
		// The same source gives the same binary, wherever it is built.
		wantAll(t, w.read("cloned/muster.lock"), "commit: ",
			regexp.MustCompile(`bin/.*`).FindString(w.read("site/muster.lock")))

		w.write("acme.tools/README.md", "The branch moves on.")
		git("commit", "-am", "Second")
		w.run(0, "rm", "-r", "cloned/.muster")
		wantAll(t, w.run(0, "muster", "plugin", "install", "-p", "cloned"), "acme.tools 0.1.0")
	})

	t.Run("check finds faults", func(t *testing.T) {
		w := &workspace{t: t, dir: w.dir, env: w.env}
		w.write(
			"acme.tools/main.go",
			strings.NewReplacer(` doc:"The file on the node."`, "", "template: motd.j2", "tempalte: motd.j2").
				Replace(w.read("acme.tools/main.go")),
		)
		w.write("acme.tools/muster-plugin.yml", w.read("acme.tools/muster-plugin.yml")+"redirects: {old: absent}\n")
		w.write("acme.tools/resources/empty.yml", "description: Nothing.\n")
		wantAll(t, w.run(1, "muster", "plugin", "check", "acme.tools"), `does not explain its argument "dest"`,
			"examples of the action banner:2:5", `did you mean "template"?`, "redirects old to absent",
			"a custom resource needs tasks")
		w.write("acme.tools/main.go", "package main\n\nfunc main() { oops }\n")
		wantAll(t, w.run(1, "muster", "plugin", "check", "acme.tools"), "does not build", "main.go:3")
	})
}

func TestTheExamplePluginRuns(t *testing.T) {
	w, checkout := goWorkspace(t)
	example := filepath.Join(checkout, "examples/plugins/acme.tools")
	w.run(0, "cp", example+"/playbook.yml", example+"/motd.j2", ".")
	w.run(0, "muster", "plugin", "check", example)
	w.run(0, "muster", "plugin", "install", example)
	wantAll(t, w.run(0, "muster", "plugin", "check", ".muster/plugins/acme.tools/bin/"+thisPlatform), "pass  modules")
	w.env = append(w.env, "ACME_DATABASE=correct-horse", "HOME="+t.TempDir(), "XDG_CACHE_HOME="+t.TempDir())
	wantAll(t, w.run(0, "muster", "run", "playbook.yml"), "front_door opens with $REDACTED$")
	if w.read("scratch/RELEASE") != "2.1" || w.read("scratch/motd") != "Welcome to localhost.\n" {
		t.Errorf("got %q and %q", w.read("scratch/RELEASE"), w.read("scratch/motd"))
	}
	w.run(1, "test", "-e", "scratch/maintenance")
	wantAll(t, w.run(0, "muster", "run", "playbook.yml"), "\n0/")

	w.write("old.yml",
		"- {hosts: localhost, gather_facts: false, tasks: [acme.tools.motd: {template: motd.j2, dest: scratch/old}]}")
	wantAll(t, w.run(0, "muster", "run", "old.yml"), "acme.tools.motd is deprecated: use acme.tools.banner",
		"1/1 resources updated")
	wantAll(t, w.run(0, "muster", "doc", "acme.tools.slug"), "Join the words")
}

func TestTheTutorialShowsOnlyCodeThatIsCompiled(t *testing.T) {
	t.Parallel()
	w := &workspace{t: t, dir: repository}
	files, _ := filepath.Glob(w.path("examples/plugins/acme.tools/*.go"))
	var compiled string
	for _, file := range files {
		compiled += w.read("examples/plugins/acme.tools/" + filepath.Base(file))
	}
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(w.read("docs/plugins.md"), -1)
	if len(blocks) == 0 {
		t.Error("the tutorial has no code")
	}
	for _, block := range blocks {
		if !strings.Contains(compiled, block[1]) {
			t.Errorf("this is not in the example plugin:\n%s", block[1])
		}
	}
}
