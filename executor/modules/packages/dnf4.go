package packages

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
)

//go:embed dnf4.py
var dnf4Script string

// dnf4 works through dnf's library. Its program cannot say what it would do but in prose, and matches names otherwise.
type dnf4 struct {
	dnfTask
	// python is the interpreter that has the library.
	python string
}

type dnf4Reply struct {
	transaction
	listing
	Error string
}

func (d dnf4) request(action string) map[string]any {
	settings := map[string]any{
		"assumeyes":                    true,
		"debuglevel":                   0,
		"installroot":                  d.InstallRoot,
		"gpgcheck":                     !d.DisableGPGCheck,
		"localpkg_gpgcheck":            !d.DisableGPGCheck,
		"sslverify":                    d.SSLVerify,
		"install_weak_deps":            d.InstallWeakDeps,
		"clean_requirements_on_remove": d.Autoremove,
	}
	if best, given := d.best(); given {
		settings["best"] = best
	}
	if d.SkipBroken {
		settings["strict"] = false
	}
	if d.CacheOnly {
		settings["cacheonly"] = true
	}
	if d.DownloadOnly {
		settings["downloadonly"] = true
	}
	if d.DownloadOnly && d.DownloadDir != "" {
		settings["destdir"] = d.DownloadDir
	}
	repoSettings := map[string]any{}
	if d.DisableGPGCheck {
		repoSettings["gpgcheck"] = false
		repoSettings["repo_gpgcheck"] = false
	}
	if action == "load" {
		repoSettings["metadata_expire"] = 0
	}
	list := func(items ...string) []string { return append([]string{}, trimmed(items)...) } // Never null.
	additions := map[string]any{"excludepkgs": list(d.Exclude...), "disable_excludes": list(d.DisableExcludes)}
	return map[string]any{
		"action":          action,
		"conf_file":       d.ConfFile,
		"releasever":      d.Releasever,
		"settings":        settings,
		"additions":       additions,
		"repo_settings":   repoSettings,
		"disable_plugins": list(d.DisablePlugin...),
		"enable_plugins":  list(d.EnablePlugin...),
		"disable_repos":   list(d.DisableRepo...),
		"enable_repos":    list(d.EnableRepo...),
		"list":            d.List,
		"state":           d.State,
		"everything":      d.everything,
		"packages":        list(d.packages...),
		"groups":          list(d.groups...),
		"files":           list(d.files...),
		"advisories":      list(d.advisories()...),
		"update_only":     d.UpdateOnly,
		"autoremove":      d.Autoremove,
		"allow_downgrade": d.AllowDowngrade,
		"allow_erasing":   d.AllowErasing || d.State == "absent",
	}
}

func (d dnf4) ask(ctx context.Context, action string) (reply dnf4Reply, said runcmd.Result, err error) {
	request, err := json.Marshal(d.request(action))
	if err != nil {
		return reply, said, err
	}
	said, err = runcmd.Exec(ctx, d.node, module.Command{
		Argv:  []string{d.python, "-I", "-", string(request)},
		Stdin: strings.NewReader(dnf4Script),
		Env:   []string{"LC_ALL=C.UTF-8"},
	})
	said.Argv = []string{"dnf"}
	if err := cmp.Or(err, said.Err()); err != nil {
		return reply, said, err
	}
	if err := json.Unmarshal([]byte(said.Stdout), &reply); err != nil {
		return reply, said, fmt.Errorf("dnf's library gave no answer: %s", strings.TrimSpace(said.Stderr))
	}
	said.Stdout = ""
	if reply.Error != "" {
		return reply, said, dnfFailure(strings.TrimSpace(reply.Error + "\n" + said.Stderr))
	}
	if len(reply.Unavailable) > 0 && !d.SkipBroken {
		return reply, said, noPackages(reply.Unavailable)
	}
	return reply, said, nil
}

func (d dnf4) refresh(ctx context.Context) error {
	_, _, err := d.ask(ctx, "load")
	return err
}

func (d dnf4) list(ctx context.Context) (listing, error) {
	reply, _, err := d.ask(ctx, "list")
	return reply.listing, err
}

func (d dnf4) resolve(ctx context.Context) (transaction, error) {
	reply, _, err := d.ask(ctx, "resolve")
	reply.commit = func(ctx context.Context) (runcmd.Result, error) {
		_, said, err := d.ask(ctx, "commit")
		return said, err
	}
	return reply.transaction, err
}
