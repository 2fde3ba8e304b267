package packages

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
)

// dnf5 runs the program, and reads a transaction from the record that its solver writes.
type dnf5 struct {
	dnfProgram
	// asked holds the operands of install, once they are known.
	asked []string
}

// command takes a verb and what follows it.
func (d dnf5) command(answer string, words ...string) module.Command {
	options := append(d.options(), answer, "--setopt=install_weak_deps="+fmt.Sprint(d.InstallWeakDeps),
		"--setopt=skip_broken="+fmt.Sprint(d.SkipBroken))
	if best, given := d.best(); given {
		options = append(options, "--setopt=best="+fmt.Sprint(best))
	}
	if d.DisableExcludes == "all" {
		options = append(options, "--setopt=disable_excludes=*")
	} else if d.DisableExcludes != "" {
		options = append(options, "--setopt=disable_excludes="+d.DisableExcludes)
	}
	options = slices.Concat(options,
		runcmd.Flag(!d.DisableGPGCheck, "--setopt=gpgcheck=1"),
		runcmd.Flag(d.InstallRoot != "/", "--use-host-config"),
		runcmd.Flag(d.DownloadOnly && d.DownloadDir != "", "--setopt=destdir="+d.DownloadDir),
		runcmd.Flag(d.advisories() != nil, "--setopt=skip_unavailable=1"))
	var own []string
	if slices.Contains([]string{"install", "upgrade", "do"}, words[0]) {
		own = slices.Concat(runcmd.Flag(d.AllowErasing, "--allowerasing"),
			runcmd.Flag(d.DownloadOnly, "--downloadonly"), prefixed("--", d.advisories()))
	}
	return module.Command{Argv: slices.Concat([]string{d.path}, options, words[:1], own, words[1:])}
}

// query answers yes, so that the key of signed metadata is imported.
func (d dnf5) query(ctx context.Context, words ...string) ([]string, error) {
	return d.lines(ctx, d.command("--assumeyes", words...))
}

func (d dnf5) repos(ctx context.Context, which string) (ids []string, err error) {
	lines, err := d.query(ctx, "repo", "list", which, "--json")
	if err != nil || lines == nil {
		return nil, err
	}
	var repos []struct{ ID string }
	err = json.Unmarshal([]byte(conffile.Join(lines)), &repos)
	for _, repo := range repos {
		ids = append(ids, repo.ID)
	}
	return ids, err
}

// dropUnknownRepos lets one task serve nodes with different repositories. The program refuses a name that it lacks.
func (d *dnf5) dropUnknownRepos(ctx context.Context) error {
	enable, disable := d.EnableRepo, d.DisableRepo
	if enable == nil && disable == nil {
		return nil
	}
	d.EnableRepo, d.DisableRepo = nil, nil
	ids, err := d.repos(ctx, "--all")
	unknown := func(pattern string) bool {
		return !slices.ContainsFunc(ids, func(id string) bool {
			matches, _ := filepath.Match(pattern, id) // A malformed pattern matches nothing.
			return matches
		})
	}
	d.EnableRepo = slices.DeleteFunc(slices.Clone(enable), unknown)
	d.DisableRepo = slices.DeleteFunc(slices.Clone(disable), unknown)
	return err
}

func (d dnf5) refresh(ctx context.Context) error {
	if err := d.dropUnknownRepos(ctx); err != nil {
		return err
	}
	_, err := d.query(ctx, "makecache", "--refresh")
	return err
}

func (d dnf5) list(ctx context.Context) (found listing, err error) {
	if err := d.dropUnknownRepos(ctx); err != nil {
		return found, err
	}
	words := []string{"repoquery", "--queryformat", rowFormat}
	switch d.List {
	case "repos":
		found.Repos, err = d.repos(ctx, "--enabled")
		return found, err
	case "installed", "available", "upgrades":
		words = append(words, "--"+d.List)
	default:
		words = append(words, "--installed", "--available", d.List)
	}
	lines, err := d.query(ctx, words...)
	return parseRows(lines), err
}

func (d dnf5) resolve(ctx context.Context) (transaction, error) {
	if err := d.dropUnknownRepos(ctx); err != nil {
		return transaction{}, err
	}
	if d.everything {
		return d.solve(ctx, []string{"upgrade"})
	}
	wanted, err := d.jobs(ctx)
	commands := wanted.commands()
	if err != nil || commands == nil {
		return transaction{}, err
	}
	d.asked = wanted.install
	if len(commands) == 1 && wanted.remove == nil {
		return d.solve(ctx, commands...)
	}
	// Only `do` takes several verbs into one transaction, and refuses to remove what other packages need.
	together := []string{"do"}
	for _, words := range commands {
		together = slices.Concat(together, []string{"--action=" + words[0]}, words[1:])
	}
	solved, err := d.solve(ctx, together)
	if errors.Is(err, errNoSuchVerb) {
		return d.solve(ctx, commands...)
	}
	return solved, err
}

func (d dnf5) jobs(ctx context.Context) (wanted jobs, err error) {
	files, err := d.wantedFiles(ctx)
	if err != nil {
		return wanted, err
	}
	wanted.install = files
	for _, name := range d.groups {
		if err := d.addGroup(ctx, &wanted, name); err != nil {
			return wanted, err
		}
	}
	add := d.addInstallation
	if d.State == "absent" {
		add = d.addRemoval
	}
	for _, spec := range d.packages {
		if err := add(ctx, &wanted, spec); err != nil {
			return wanted, err
		}
	}
	if d.Autoremove {
		unneeded, err := d.query(ctx, "repoquery", "--unneeded")
		wanted.remove = append(wanted.remove, unneeded...)
		return wanted, err
	}
	return wanted, nil
}

func (d dnf5) addRemoval(ctx context.Context, wanted *jobs, spec string) error {
	named, err := d.isInstalled(ctx, spec)
	if err != nil {
		return err
	}
	if named || isGlob(spec) {
		wanted.remove = append(wanted.remove, spec)
		return nil
	}
	providers, err := d.query(ctx, "repoquery", "--installed", "--whatprovides="+spec)
	wanted.remove = append(wanted.remove, providers...)
	return err
}

func (d dnf5) addInstallation(ctx context.Context, wanted *jobs, spec string) error {
	installed, err := d.isInstalled(ctx, spec)
	if isGlob(spec) {
		var found []string
		found, err = d.query(ctx, "repoquery", "--installed", spec)
		installed = found != nil
	}
	if err != nil {
		return err
	}
	if installed && d.State == "latest" {
		wanted.upgrade = append(wanted.upgrade, spec)
	}
	if d.UpdateOnly || installed && !isGlob(spec) {
		return nil
	}
	older, err := d.namesOlderVersion(ctx, spec)
	if !older || d.AllowDowngrade {
		wanted.install = append(wanted.install, spec)
	}
	return err
}

var versionedSpec = regexp.MustCompile(`^[^*?\[<>=/]+-[0-9][^*?\[<>=/]*$`)

func (d dnf5) namesOlderVersion(ctx context.Context, spec string) (bool, error) {
	if !versionedSpec.MatchString(spec) {
		return false, nil
	}
	lines, err := d.query(ctx, "repoquery", "--latest-limit=1", "--queryformat", `%{name} %{evr} %{arch}\n`, spec)
	for _, line := range lines {
		// A name may look as if it held a version, as java-21-openjdk does.
		if f := strings.Fields(line); len(f) == 3 && spec != f[0] && spec != f[0]+"."+f[2] {
			_, newer, err := d.replaces(ctx, f[0], f[1])
			return newer, err
		}
	}
	return false, err
}

// addGroup finds the ID of a group or an environment, since the program takes no name in its place.
func (d dnf5) addGroup(ctx context.Context, wanted *jobs, name string) error {
	var id string
	var installed bool
	for _, words := range [][]string{{"group", "info", "--hidden", name}, {"environment", "info", name}} {
		lines, err := d.query(ctx, words...)
		if err != nil {
			return err
		}
		for _, line := range lines {
			label, setting, _ := strings.Cut(line, ":")
			switch label, setting = strings.TrimSpace(label), strings.TrimSpace(setting); label {
			case "Id":
				id = cmp.Or(id, setting)
			case "Installed":
				installed = installed || setting == "yes" || setting == "True"
			}
		}
		if id != "" {
			break
		}
	}
	spec := "@" + cmp.Or(id, name)
	switch {
	case installed && d.State == "absent":
		wanted.remove = append(wanted.remove, spec)
	case installed && d.State == "latest":
		wanted.upgrade = append(wanted.upgrade, spec)
	case !installed && d.State != "absent" && !d.UpdateOnly:
		wanted.install = append(wanted.install, spec)
	}
	return nil
}

func (d dnf5) solve(ctx context.Context, commands ...[]string) (solved transaction, err error) {
	if !d.CacheOnly {
		// The no that declines a transaction would also decline the key of signed metadata.
		if _, err := d.query(ctx, "makecache"); err != nil {
			return solved, err
		}
	}
	var pending []module.Command
	for _, words := range commands {
		declined, err := d.rehearse(ctx, words, &solved)
		if err != nil {
			return solved, err
		}
		if declined {
			pending = append(pending, d.command("--assumeyes", words...))
		}
	}
	// Upgrading a group is always a transaction to dnf5, but is a change only if packages move.
	if pending != nil && (d.groups == nil || d.State != "latest") {
		solved.summary = "record in dnf's history what was asked for"
	}
	// A package that was replaced is recorded as asked for only by the next installation, which would be a change.
	if d.asked != nil && solved.Removed != nil && !d.DownloadOnly {
		pending = append(pending, d.command("--assumeyes", append([]string{"install"}, d.asked...)...))
	}
	solved.commit = d.inTurn(pending)
	return solved, nil
}

var (
	errNoSuchVerb = errors.New("this dnf5 is too old")
	noMatch       = regexp.MustCompile(`(?m)^No match for argument: (.+)$`)
)

// rehearse adds what a command would do to a transaction. What dnf5 prints only tells a failure from the no.
func (d dnf5) rehearse(ctx context.Context, words []string, into *transaction) (declined bool, err error) {
	const usageError = 2
	command := d.command("--assumeno", words...)
	said, err := runcmd.Exec(ctx, d.node, command)
	switch {
	case err != nil || said.Code == 0:
		return false, err
	case said.Code == usageError && words[0] == "do":
		return false, errNoSuchVerb
	case !strings.Contains(said.Stderr, "Operation aborted by the user"):
		return false, dnf5Failure(said)
	}
	// The record includes all repositories, and takes seconds to write. So it is asked for only now.
	command.Dir, err = os.MkdirTemp("", "muster-dnf-")
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(command.Dir)
	command.Argv = slices.Insert(command.Argv, 1, "--debugsolver")
	if _, err := runcmd.Exec(ctx, d.node, command); err != nil {
		return false, err
	}
	record, err := os.ReadFile(filepath.Join(command.Dir, "debugdata/packages/solver.result"))
	if err != nil {
		return false, fmt.Errorf("dnf5 left no record of what it would do: %w", err)
	}
	into.readSolverResult(string(record))
	return true, nil
}

func dnf5Failure(said runcmd.Result) error {
	var missing []string
	for _, match := range noMatch.FindAllStringSubmatch(said.Stderr, -1) {
		missing = append(missing, match[1])
	}
	reason := strings.TrimSpace(said.Stderr)
	switch {
	case missing != nil:
		return noPackages(missing)
	case strings.Contains(reason, "\nProblem"):
		return dnfFailure("Depsolve Error occurred: "+reason, reason)
	}
	return dnfFailure("dnf5 failed: "+reason, reason)
}

// readSolverResult takes libsolv's lines, such as "upgrade a-1-1.noarch@@System a-2-1.noarch@updates".
func (t *transaction) readSolverResult(record string) {
	for _, line := range conffile.Lines(record) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		first, _, _ := strings.Cut(fields[1], "@")
		last, _, _ := strings.Cut(fields[len(fields)-1], "@")
		switch fields[0] {
		case "install":
			t.Added = append(t.Added, first)
		case "erase": // What obsoletes it may follow, and has a line of its own.
			t.Removed = append(t.Removed, first)
		case "upgrade", "downgrade", "change", "reinstall":
			t.Removed = append(t.Removed, first)
			t.Added = append(t.Added, last)
		}
	}
}
