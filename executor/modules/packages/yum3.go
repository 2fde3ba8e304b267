package packages

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
)

// yum3 serves the nodes from before dnf. It learns only whether yum has anything to do, and not which packages.
type yum3 struct{ dnfProgram }

func (y yum3) command(answer string, words ...string) module.Command {
	options := slices.Concat(y.options(), []string{answer},
		runcmd.Flag(y.DisableExcludes != "", "--disableexcludes="+y.DisableExcludes))
	if words[0] == "install" || words[0] == "upgrade" {
		options = slices.Concat(options, runcmd.Flag(y.SkipBroken, "--skip-broken"),
			runcmd.Flag(y.DownloadOnly, "--downloadonly"),
			runcmd.Flag(y.DownloadOnly && y.DownloadDir != "", "--downloaddir="+y.DownloadDir),
			runcmd.Flag(words[0] == "upgrade", prefixed("--", y.advisories())...),
			[]string{"--setopt=skip_missing_names_on_install=" + either(y.SkipBroken, "1", "0")})
	}
	return module.Command{Argv: slices.Concat([]string{y.path}, options, words)}
}

func (y yum3) refresh(ctx context.Context) error {
	_, err := y.lines(ctx, y.command("--assumeyes", "makecache", "--setopt=*.metadata_expire=0"))
	return err
}

func (y yum3) list(ctx context.Context) (found listing, err error) {
	if y.List == "repos" {
		lines, err := y.lines(ctx, y.command("--assumeyes", "--quiet", "repolist"))
		for _, line := range lines[min(1, len(lines)):] {
			id, _, _ := strings.Cut(strings.Fields(line)[0], "/")
			found.Repos = append(found.Repos, strings.TrimLeft(id, "!*"))
		}
		return found, err
	}
	what := cmp.Or(map[string]string{"upgrades": "updates"}[y.List], y.List)
	lines, err := y.lines(ctx, y.command("--assumeyes", "--quiet", "list", what))
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasSuffix(line, " Packages") })
	// A long name pushes the rest of its row to the next line.
	for row := range slices.Chunk(strings.Fields(strings.Join(lines, " ")), 3) {
		dot := strings.LastIndex(row[0], ".")
		if len(row) < 3 || dot < 0 {
			break
		}
		epoch, version, release := splitRPMVersion(row[1])
		repo := either(row[2] == "installed" || row[2][0] == '@', "@System", row[2])
		found.Rows = append(found.Rows, [6]string{row[0][:dot], epoch, version, release, row[0][dot+1:], repo})
	}
	return found, err
}

func (y yum3) jobs(ctx context.Context) (wanted jobs, err error) {
	files, err := y.wantedFiles(ctx)
	if err != nil {
		return wanted, err
	}
	for _, path := range files {
		own, _ := y.rpm().query(ctx, "%{NVRA}", "--package", path) // It was just read.
		if same, _ := y.rpm().query(ctx, "%{NAME}", own...); same == nil {
			wanted.install = append(wanted.install, path)
		}
	}
	for _, spec := range slices.Concat(y.packages, prefixed("@", y.groups)) {
		named, err := y.isInstalled(ctx, spec)
		provided, unread := y.isProvided(ctx, spec)
		if err := cmp.Or(err, unread); err != nil {
			return wanted, err
		}
		vague := strings.ContainsAny(spec, "@*?[<>=")
		switch {
		case y.State == "absent":
			wanted.remove = append(wanted.remove, runcmd.Flag(named || vague, spec)...)
		case y.State == "latest" && (named || provided || vague && y.UpdateOnly):
			wanted.upgrade = append(wanted.upgrade, spec)
		case !named && !provided && !y.UpdateOnly:
			wanted.install = append(wanted.install, spec)
		}
	}
	return wanted, nil
}

func (y yum3) resolve(ctx context.Context) (solved transaction, err error) {
	wanted, err := y.jobs(ctx)
	if err != nil {
		return solved, err
	}
	commands := wanted.commands()
	if y.everything {
		commands = [][]string{{"upgrade"}}
	} else if y.Autoremove && y.Name == nil {
		commands = [][]string{{"autoremove"}}
	}
	var pending []module.Command
	var summaries []string
	for _, words := range commands {
		said, err := runcmd.Exec(ctx, y.node, y.command("--assumeno", words...))
		text := said.Stdout + said.Stderr
		if strings.Contains(text, "Exiting on user command") || strings.Contains(text, "Operation aborted") {
			pending = append(pending, y.command("--assumeyes", words...))
			summaries = append(summaries, strings.Join(words, " "))
		} else if err := cmp.Or(err, said.Err()); err != nil {
			return solved, err
		}
	}
	return transaction{summary: strings.Join(summaries, ", and "), commit: y.inTurn(pending)}, nil
}
