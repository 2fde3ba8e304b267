package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/facts"
	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/executor/modules/internal/web"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

const aptSources = "/etc/apt/sources.list"

type aptRepositoryArgs struct {
	Repo             string      `arg:"repo,required" doc:"A line as in sources.list, or ppa:OWNER/NAME."`
	State            string      `arg:"state" default:"present" choices:"absent,present" doc:"Whether apt must use it."`
	Filename         string      `arg:"filename" doc:"The file for a new source, without .list. Left out, it is named after the URL."`
	Mode             fsattr.Mode `arg:"mode" doc:"The permissions of a file that is written."`
	Codename         string      `arg:"codename" doc:"The release for a PPA, if not the node's."`
	UpdateCache      bool        `arg:"update_cache" alias:"update-cache" default:"true" doc:"Renew the lists after a change. If that fails, the change is undone."`
	ValidateCerts    bool        `arg:"validate_certs" default:"true" doc:"Check certificates when fetching a PPA's key."`
	InstallPythonApt bool        `arg:"install_python_apt" default:"true" doc:"Has no effect: no Python is needed."`
	retryArgs
}

func aptRepository() module.Module {
	return module.New("apt_repository", planAptRepository).Documented(module.Doc{
		Summary:  "Add or remove a one-line source of Debian packages.",
		Examples: "- apt_repository: {repo: deb https://packages.example.org/debian stable main, filename: example}\n",
		Returns: []module.Return{
			returns.Text("repo", "As given."),
			returns.Doc("sources_added", value.TypeList, "The files that were made."),
			returns.Doc("sources_removed", value.TypeList, "Those that were removed."),
		},
	})
}

// parseSource returns a line's source in one spelling, or "", and whether it is commented out.
func parseSource(line string) (source string, disabled bool) {
	line, disabled = strings.CutPrefix(strings.TrimSpace(line), "#")
	line, _, _ = strings.Cut(line, "#")
	words := strings.Fields(line)
	if len(words) >= 3 && slices.Contains([]string{"deb", "deb-src", "rpm", "rpm-src"}, words[0]) {
		return strings.Join(words, " "), disabled
	}
	return "", disabled
}

var (
	sourceAddress = regexp.MustCompile(`^\S+ (?:\[[^\]]*\] ?)?(?:\w+://)?(?:[^@\s]*@)?(\S+)`)
	alphanumerics = regexp.MustCompile(`[a-zA-Z0-9]+`)
	ppaForm       = regexp.MustCompile(`^ppa:([\w.+-]+)(?:/([\w.+-]+))?$`)
)

func planAptRepository(ctx context.Context, node *module.Node, args aptRepositoryArgs) (plan module.Plan, err error) {
	line := strings.TrimSpace(args.Repo)
	stem := ""
	ppa := ppaForm.FindStringSubmatch(line)
	if ppa != nil {
		ppa[2] = cmp.Or(ppa[2], "ppa")
		args.Codename = cmp.Or(args.Codename, facts.Codename())
		line, stem = fmt.Sprintf("deb https://ppa.launchpadcontent.net/%s/%s/ubuntu %s main", ppa[1], ppa[2],
			args.Codename), line+"_"+args.Codename
	}
	source, disabled := parseSource(line)
	if source == "" || disabled || runcmd.OneLine("repo", line) != nil {
		return plan, fmt.Errorf("invalid repository string: %s; write one line, as in deb URL SUITE COMPONENT",
			web.Redact(args.Repo))
	}
	stem = cmp.Or(args.Filename, strings.Join(
		alphanumerics.FindAllString(cmp.Or(stem, sourceAddress.FindStringSubmatch(source)[1]), -1), "_"))
	if !filepath.IsAbs(stem) {
		stem = filepath.Join(aptSources+".d", stem)
	}
	if err := node.Lock(ctx, aptSources); err != nil {
		return plan, err
	}
	edits, err := editSources(node, source, stem+".list", args.State == "present")
	if err != nil {
		return plan, err
	}
	var added, removed []string
	for _, edit := range edits {
		change := edit.file.Remove()
		if len(edit.lines) == 0 {
			removed = append(removed, edit.file.Old.Path)
		} else {
			change, err = edit.file.Write(ctx, conffile.Join(edit.lines), fsattr.Args{Mode: args.Mode})
			if err != nil {
				return plan, err
			}
		}
		plan = plan.And(change)
		added = append(added, runcmd.Flag(!edit.file.Old.Exists(), edit.file.Old.Path)...)
	}
	if plan.Changes() && ppa != nil && args.State == "present" {
		plan = module.Change("trust the key of %s", ppa[0]).
			By(func(ctx context.Context) error { return args.trustPPA(ctx, node, ppa[1], ppa[2]) }).
			And(plan)
	}
	if plan.Changes() && args.UpdateCache {
		plan = plan.And(module.Change("renew the lists of packages").By(func(ctx context.Context) error {
			const patience = 60
			err := args.update(ctx, node, patience)
			for i := 0; err != nil && i < len(edits); i++ {
				err = errors.Join(err, edits[i].file.Restore(context.WithoutCancel(ctx)))
			}
			return err
		}))
	}
	return plan.Returning(returns.Texts("repo", args.Repo, "state", args.State).
		Set("sources_added", value.Texts(added)).
		Set("sources_removed", value.Texts(removed))), nil
}

type sourceEdit struct {
	file  *conffile.File
	lines []string
}

func editSources(node *module.Node, source, home string, present bool) (edits []sourceEdit, err error) {
	paths, _ := filepath.Glob(aptSources + ".d/*.list")
	isSource := func(disabled bool) func(string) bool {
		return func(line string) bool { found, off := parseSource(line); return found == source && off == disabled }
	}
	for _, path := range append([]string{aptSources}, paths...) {
		file, err := conffile.Read(node, path)
		if err != nil {
			return nil, err
		}
		lines := conffile.Lines(file.Text)
		switch active, at := slices.ContainsFunc(lines, isSource(false)), slices.IndexFunc(lines, isSource(true)); {
		case active && present:
			return nil, nil
		case active:
			edits = append(edits, sourceEdit{file, slices.DeleteFunc(lines, isSource(false))})
		case present && at >= 0 && edits == nil:
			lines[at] = strings.TrimLeft(lines[at], "# \t")
			edits = append(edits, sourceEdit{file, lines})
		}
	}
	if !present || edits != nil {
		return edits, nil
	}
	file, err := conffile.Read(node, home)
	return []sourceEdit{{file, append(conffile.Lines(file.Text), source)}}, err
}

func (a aptRepositoryArgs) trustPPA(ctx context.Context, node *module.Node, owner, name string) error {
	answer, err := web.NewRequest("https://api.launchpad.net/1.0/~"+owner+"/+archive/"+name, a.ValidateCerts).
		Read(ctx, node)
	if err != nil {
		return err
	}
	parsed, _ := value.ParseJSON(answer) // Anything else names no key.
	archive, _ := parsed.(*value.Map)
	plan, err := planAptKey(ctx, node, aptKeyArgs{
		ID:            archive.Text("signing_key_fingerprint"),
		Keyserver:     "hkps://keyserver.ubuntu.com",
		State:         "present",
		Keyring:       fmt.Sprintf("%s/%s_ubuntu_%s.gpg", aptKeyrings, owner, name),
		ValidateCerts: a.ValidateCerts,
	})
	if err != nil {
		return err
	}
	return module.Apply(ctx, plan)
}
