package packages

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// yumSettings are written in this order.
type yumSettings struct {
	Async                      *bool    `arg:"async" doc:"Download in parallel."`
	Bandwidth                  *string  `arg:"bandwidth" doc:"The bandwidth that throttle is a share of."`
	Baseurl                    []string `arg:"baseurl" doc:"Where the repository is."`
	Cost                       *string  `arg:"cost" doc:"Its cost beside other repositories."`
	Countme                    *bool    `arg:"countme" doc:"Let the mirrors count this system."`
	DeltarpmMetadataPercentage *string  `arg:"deltarpm_metadata_percentage" doc:"The largest share of delta metadata to fetch."`
	DeltarpmPercentage         *string  `arg:"deltarpm_percentage" doc:"The largest share at which a delta is used."`
	Enabled                    *bool    `arg:"enabled" doc:"Whether it is used."`
	Enablegroups               *bool    `arg:"enablegroups" doc:"Whether its groups are."`
	Exclude                    []string `arg:"exclude" alias:"excludepkgs" doc:"Packages to ignore."`
	Failovermethod             *string  `arg:"failovermethod" choices:"roundrobin,priority" doc:"The order in which mirrors are tried."`
	Gpgcakey                   *string  `arg:"gpgcakey" doc:"The URL of the key that signs gpgkey."`
	Gpgcheck                   *bool    `arg:"gpgcheck" doc:"Check the signatures of packages."`
	Gpgkey                     []string `arg:"gpgkey" doc:"The URLs of the signing keys."`
	HTTPCaching                *string  `arg:"http_caching" choices:"all,packages,none" doc:"What proxies may cache."`
	Include                    *string  `arg:"include" doc:"Another file of settings."`
	Includepkgs                []string `arg:"includepkgs" doc:"The only packages to use."`
	IPResolve                  *string  `arg:"ip_resolve" choices:"4,6,IPv4,IPv6,whatever" doc:"The address family."`
	Keepalive                  *bool    `arg:"keepalive" doc:"Reuse connections."`
	MetadataExpire             *string  `arg:"metadata_expire" doc:"How long its metadata stays fresh."`
	MetadataExpireFilter       *string  `arg:"metadata_expire_filter" choices:"never,read-only:past,read-only:present,read-only:future" doc:"The commands that accept stale metadata."`
	Metalink                   *string  `arg:"metalink" doc:"The URL of a metalink."`
	Mirrorlist                 *string  `arg:"mirrorlist" doc:"The URL of a list of mirrors."`
	MirrorlistExpire           *string  `arg:"mirrorlist_expire" doc:"How long that list stays fresh."`
	ModuleHotfixes             *bool    `arg:"module_hotfixes" doc:"Offer its packages even where a module hides them."`
	Description                *string  `arg:"description" doc:"Its name for people."`
	Password                   *string  `arg:"password,secret" doc:"The password for the repository."`
	Priority                   *string  `arg:"priority" doc:"Its rank, from 1 to 99."`
	Protect                    *bool    `arg:"protect" doc:"Keep other repositories from updating its packages."`
	Proxy                      *string  `arg:"proxy" doc:"The URL of a proxy."`
	ProxyPassword              *string  `arg:"proxy_password,secret" doc:"The password for the proxy."`
	ProxyUsername              *string  `arg:"proxy_username" doc:"The user for the proxy."`
	RepoGpgcheck               *bool    `arg:"repo_gpgcheck" doc:"Check the signature of its metadata."`
	Retries                    *string  `arg:"retries" doc:"How often a download is tried."`
	S3Enabled                  *bool    `arg:"s3_enabled" doc:"Fetch through the S3 plugin."`
	SkipIfUnavailable          *bool    `arg:"skip_if_unavailable" doc:"Go on without it when it cannot be reached."`
	SSLCheckCertPermissions    *bool    `arg:"ssl_check_cert_permissions" doc:"Check that the certificates can be read."`
	Sslcacert                  *string  `arg:"sslcacert" alias:"ca_cert" doc:"The authorities to trust."`
	Sslclientcert              *string  `arg:"sslclientcert" alias:"client_cert" doc:"The client's certificate."`
	Sslclientkey               *string  `arg:"sslclientkey" alias:"client_key" doc:"Its key."`
	Sslverify                  *bool    `arg:"sslverify" alias:"validate_certs" doc:"Check the server's certificate."`
	Throttle                   *string  `arg:"throttle" doc:"The highest rate of download."`
	Timeout                    *string  `arg:"timeout" doc:"The seconds to wait for the server."`
	UIRepoidVars               *string  `arg:"ui_repoid_vars" doc:"The variables shown after its ID."`
	Username                   *string  `arg:"username" doc:"The user for the repository."`
}

type yumRepositoryArgs struct {
	Name     string `arg:"name,required" doc:"The repository's ID."`
	State    string `arg:"state" default:"present" choices:"absent,present" doc:"Whether it must be there."`
	File     string `arg:"file" doc:"Its file, without .repo. Left out, its ID."`
	ReposDir string `arg:"reposdir,path" default:"/etc/yum.repos.d" doc:"The directory of that file."`
	yumSettings
	fsattr.Args
}

func yumRepository() module.Module {
	return module.New("yum_repository", planYumRepository).Documented(module.Doc{
		Summary:  "Add or remove a repository for dnf or yum.",
		Examples: "- yum_repository: {name: example, description: Example, baseurl: https://packages.example.org/el9}\n",
		Returns:  []module.Return{returns.Text("repo", "The repository's ID."), returns.Text("state", "As given.")},
	})
}

func (a yumRepositoryArgs) section() []string {
	lines := []string{"[" + a.Name + "]"}
	eachSetting(a.yumSettings, spelling{"0", "1"}, func(name string, words []string) {
		text := strings.Join(words, " ")
		switch name {
		case "description":
			name = "name"
		case "baseurl", "gpgkey":
			text = strings.Join(words, "\n")
		}
		lines = append(lines, conffile.Lines(name+" = "+strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n\t"))...)
	})
	return append(lines, "")
}

// settingsOf spells a section so that order, spacing and comments do not count.
func settingsOf(lines []string) (settings []string) {
	for _, line := range trimmed(lines) {
		if name, setting, _ := strings.Cut(line, "="); line[0] != '#' && line[0] != ';' {
			settings = append(settings, strings.TrimSpace(name)+"="+strings.TrimSpace(setting))
		}
	}
	slices.Sort(settings)
	return settings
}

func planYumRepository(ctx context.Context, node *module.Node, args yumRepositoryArgs) (plan module.Plan, err error) {
	var section []string
	if args.State == "present" {
		section = args.section()
		if args.Description == nil || args.Baseurl == nil && args.Metalink == nil && args.Mirrorlist == nil {
			return plan, errors.New("a repository needs a description, and one of baseurl, metalink and mirrorlist")
		}
	}
	if err := cmp.Or(runcmd.OneLine("name", args.Name),
		runcmd.FileName("file", cmp.Or(args.File, args.Name))); err != nil {
		return plan, err
	}
	file, err := conffile.Edit(ctx, node, filepath.Join(args.ReposDir, cmp.Or(args.File, args.Name)+".repo"))
	if err != nil {
		return plan, err
	}
	lines := conffile.Lines(file.Text)
	text := file.Text
	start := slices.IndexFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "["+args.Name+"]" })
	if start < 0 {
		start = len(lines)
	}
	end := min(start+1, len(lines))
	for end < len(lines) && !strings.HasPrefix(lines[end], "[") {
		end++
	}
	if !slices.Equal(settingsOf(lines[start:end]), settingsOf(section)) {
		text = conffile.Join(slices.Replace(lines, start, end, section...))
	}
	if strings.TrimSpace(text) == "" {
		plan = file.Remove()
	} else {
		plan, err = file.Write(ctx, text, args.Args)
	}
	plan = plan.ReturningDiff(func(bool, value.List) value.Value { return file.Comparison(text) })
	return plan.Returning(returns.Texts("repo", args.Name, "state", args.State)), err
}
