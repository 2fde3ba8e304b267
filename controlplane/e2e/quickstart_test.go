package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func quickstart(t *testing.T) *workspace {
	t.Helper()
	w := newWorkspace(t, nil)
	example, _ := filepath.Abs(repository + "/examples/quickstart")
	w.run(0, "cp", "-r", example+"/site.yml", example+"/roles", ".")
	return w
}

// One binary must be enough, as it is after `go install` or under `go run`.
func TestQuickstartWithMusterAloneAndWithoutRoot(t *testing.T) {
	t.Parallel()
	w := quickstart(t)
	w.run(0, "cp", filepath.Join(binDir, "muster"), "alone")
	argv := []string{"./alone", "run", "site.yml", "--diff"}
	if os.Geteuid() == 0 {
		w.run(0, "chmod", "755", "..")
		w.run(0, "chown", "65534", ".")
		argv = append([]string{needProgram(t, "setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"}, argv...)
	}
	first := w.run(0, argv[0], argv[1:]...)
	wantAll(t, first, "password=$REDACTED$", "+password = $REDACTED$", "RUNNING HANDLER", "\n5/5 resources updated in ")
	wantAll(t, w.read("scratch/localhost/etc/database.ini"), "password = example-db-password\n")
	wantAll(t, w.read("scratch/localhost/etc/app.conf"), "port = 8080\n\nworkers = ")

	second := w.run(0, argv[0], argv[1:]...)
	wantAll(t, second, "(skipped due to not_if)", "\n0/4 resources updated in ")
	wantNone(t, first+second, "example-db-password", "WARNING")
}

func TestQuickstartOnTwentyHostsOverSSH(t *testing.T) {
	server := startSSHD(t, "", "")
	w := quickstart(t)
	w.write("hosts", server.inventory(20))
	wantAll(t, w.run(0, "muster", "run", "-i", "hosts", "site.yml"), "\n100/100 resources updated in ")
	wantAll(t, w.run(0, "muster", "run", "-i", "hosts", "site.yml"), "\n0/80 resources updated in ")
	wantAll(t, w.read("scratch/node20/etc/app.conf"), "name = node20\n")
	if server.logins() != 40 {
		t.Errorf("want one login a host and run, got %d", server.logins())
	}
}

func TestTheReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	committed, err := os.ReadFile(repository + "/docs/reference.md")
	if err != nil {
		t.Fatal(err)
	}
	if newWorkspace(t, nil).run(0, "muster", "doc", "--list", "--markdown") != string(committed) {
		t.Error("docs/reference.md is out of date; run `go generate ./...`")
	}
}

func TestImportsFollowTheArrows(t *testing.T) {
	t.Parallel()
	const module = "github.com/musterfleet/muster/"
	w := &workspace{t: t, dir: repository, env: os.Environ()}
	// Each part may import itself and these. The longest prefix that matches counts.
	allowed := map[string][]string{
		"proto":                   nil,
		"executor":                {"proto"},
		"plugins":                 {"proto"},
		"plugins/std":             {"plugins/sdk", "plugins/internal/feature", "proto/action"},
		"plugins/sdk/sdktest":     {"proto", "plugins", "controlplane/testhost"},
		"controlplane":            {"proto", "plugins/sdk"},
		"controlplane/cmd/muster": {"controlplane", "executor", "plugins/std"},
		"examples/plugins":        {"plugins/sdk"},
		"examples":                {"proto", "executor", "plugins"},
		"bench":                   {"proto", "executor", "plugins"},
	}
	within := func(path, part string) bool { return path == part || strings.HasPrefix(path, part+"/") }
	for line := range strings.Lines(w.run(0, "go", "list", "-f", "{{.ImportPath}} {{join .Imports \" \"}}", "./...")) {
		paths := strings.Fields(line)
		importer := strings.TrimPrefix(paths[0], module)
		own := ""
		for part := range allowed {
			if within(importer, part) && len(part) > len(own) {
				own = part
			}
		}
		for _, path := range paths[1:] {
			imported, ours := strings.CutPrefix(path, module)
			fine := !ours || within(imported, own)
			for _, part := range allowed[own] {
				fine = fine || within(imported, part)
			}
			if !fine {
				t.Errorf("%s imports %s", importer, imported)
			}
		}
	}
	executor := w.run(0, "go", "list", "-tags", "grpcnotrace", "-deps", "./executor/cmd/muster-executor")
	wantNone(t, executor, module+"controlplane", module+"plugins", "sqlite", "pgx", "\ndatabase/sql\n", "text/template",
		"html/template", "prometheus", "go-plugin")
}

func TestTheExampleOfDecidingTooEarly(t *testing.T) {
	t.Parallel()
	example, err := os.ReadFile(repository + "/examples/convergence/too-early.yml")
	if err != nil {
		t.Fatal(err)
	}
	w := newWorkspace(t, map[string]string{"play.yml": string(example)})
	output := w.run(0, "muster", "run", "play.yml")
	wantAll(t, output, "the guard saw the marker")
	wantNone(t, output, "the stat saw the marker")
	wantAll(t, w.run(2, "muster", "lint", "play.yml"), "play.yml:16:13: early-evaluation")
}
