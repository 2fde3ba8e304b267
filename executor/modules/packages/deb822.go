package packages

import (
	"context"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/executor/modules/internal/web"
	"github.com/musterfleet/muster/proto/module"
)

// deb822Fields are written in this order.
type deb822Fields struct {
	AllowDowngradeToInsecure *bool    `arg:"allow_downgrade_to_insecure" doc:"Accept that a signed source is no longer signed."`
	AllowInsecure            *bool    `arg:"allow_insecure" doc:"Accept an unsigned source."`
	AllowWeak                *bool    `arg:"allow_weak" doc:"Accept weak signatures."`
	Architectures            []string `arg:"architectures" doc:"The architectures to fetch."`
	ByHash                   *bool    `arg:"by_hash" doc:"Fetch indexes by their hashes."`
	CheckDate                *bool    `arg:"check_date" doc:"Refuse a release from the future."`
	CheckValidUntil          *bool    `arg:"check_valid_until" doc:"Refuse a release that has expired."`
	Components               []string `arg:"components" doc:"The components, such as main."`
	DateMaxFuture            *int     `arg:"date_max_future" doc:"The seconds by which a release may be from the future."`
	Enabled                  *bool    `arg:"enabled" doc:"Whether apt uses the source."`
	InreleasePath            *string  `arg:"inrelease_path" doc:"Where the InRelease file is."`
	Languages                []string `arg:"languages" doc:"The translations to fetch."`
	Name                     *string  `arg:"name,required" doc:"What names the source and its file."`
	Pdiffs                   *bool    `arg:"pdiffs" doc:"Fetch differences instead of whole indexes."`
	SignedBy                 *string  `arg:"signed_by" doc:"The signing key: a URL, a path, fingerprints or the armored key."`
	Suites                   []string `arg:"suites" doc:"The suites, such as bookworm."`
	Targets                  []string `arg:"targets" doc:"The indexes to fetch."`
	Trusted                  *bool    `arg:"trusted" doc:"Trust the source whatever its signature."`
	Types                    []string `arg:"types" default:"deb" choices:"deb,deb-src" doc:"Binary packages, their sources or both."`
	URIs                     []string `arg:"uris" doc:"Where the repository is."`
}

type deb822Args struct {
	deb822Fields
	State               string      `arg:"state" default:"present" choices:"absent,present" doc:"Whether the source's file must exist."`
	Mode                fsattr.Mode `arg:"mode" default:"0644" doc:"The permissions of that file."`
	InstallPythonDebian bool        `arg:"install_python_debian" default:"false" doc:"Has no effect: no Python is needed."`
}

func deb822Repository() module.Module {
	return module.New("deb822_repository", planDeb822).Documented(module.Doc{
		Summary:  "Add or remove a source of Debian packages, as a .sources file.",
		Examples: "- deb822_repository: {name: example, uris: https://packages.example.org/debian, suites: stable, components: main}\n",
		Returns: []module.Return{
			returns.Text("repo", "The file's text."),
			returns.Text("dest", "Its path."),
			returns.Text("key_filename", "Where a downloaded key is."),
		},
	})
}

// spelling is how a file of settings writes what is not text.
type spelling struct{ no, yes string }

// eachSetting visits the arguments of a struct that were given, as the words that stand for them.
func eachSetting[T deb822Fields | yumSettings](args T, spell spelling, visit func(name string, words []string)) {
	for field, content := range reflect.ValueOf(args).Fields() {
		if content.IsNil() {
			continue
		}
		name, _, _ := strings.Cut(field.Tag.Get("arg"), ",")
		switch setting := content.Interface().(type) {
		case []string:
			visit(name, setting)
		case *string:
			visit(name, []string{*setting})
		case *int:
			visit(name, []string{strconv.Itoa(*setting)})
		case *bool:
			visit(name, []string{map[bool]string{false: spell.no, true: spell.yes}[*setting]})
		}
	}
}

func (f deb822Fields) text() string {
	var lines []string
	eachSetting(f, spelling{"no", "yes"}, func(name string, words []string) {
		parts := strings.Split(name, "_")
		for i, part := range parts {
			parts[i] = strings.ToUpper(part[:1]) + part[1:]
		}
		name = strings.NewReplacer("Name", "X-Repolib-Name", "Uris", "URIs").Replace(strings.Join(parts, "-"))
		text := strings.TrimSpace(strings.Join(words, " "))
		if !strings.Contains(text, "\n") {
			lines = append(lines, name+": "+text)
			return
		}
		lines = append(lines, name+":")
		for _, line := range conffile.Lines(text) {
			line = strings.TrimSpace(line)
			if line == "" {
				line = "."
			}
			lines = append(lines, "    "+line)
		}
	})
	return conffile.Join(lines)
}

var outsideSlug = regexp.MustCompile(`[^a-z0-9-]+`)

func planDeb822(ctx context.Context, node *module.Node, args deb822Args) (plan module.Plan, err error) {
	slug := outsideSlug.ReplaceAllString(strings.NewReplacer("_", "-", " ", "-").
		Replace(strings.ToLower(*args.Name)), "")
	if err := runcmd.FileName("name", slug); err != nil {
		return plan, err
	}
	file, err := conffile.Edit(ctx, node, aptSources+".d/"+slug+".sources")
	if err != nil {
		return plan, err
	}
	keyStem := "/etc/apt/keyrings/" + slug
	values := returns.Texts("dest", file.Old.Path)
	if args.State == "absent" {
		for _, extension := range []string{".asc", ".gpg"} {
			key, err := conffile.Read(node, keyStem+extension)
			if err != nil {
				return plan, err
			}
			plan = plan.And(key.Remove())
		}
		return file.Remove().And(plan).Returning(values), nil
	}
	if from := args.SignedBy; from != nil && strings.Contains(*from, "://") && !strings.Contains(*from, "\n") {
		data, err := web.NewRequest(*from, true).Read(ctx, node)
		if err != nil {
			return plan, err
		}
		if keys, _ := parseKeys(data); keys == nil {
			return plan, &module.Failure{Message: web.Redact(*from) + " is " + errNotAKey.Error()}
		}
		args.SignedBy = new(keyStem + ".gpg")
		if armoredBlock.Match(data) {
			args.SignedBy = new(keyStem + ".asc")
		}
		key, err := conffile.Read(node, *args.SignedBy)
		if err == nil {
			plan, err = key.Write(ctx, string(data), conffile.Mode(0o644))
		}
		values.Update(returns.Texts("key_filename", *args.SignedBy))
		if err != nil {
			return plan, err
		}
	}
	write, err := file.Write(ctx, args.text(), fsattr.Args{Mode: args.Mode})
	return plan.And(write).Returning(values.Update(returns.Texts("repo", args.text()))), err
}
