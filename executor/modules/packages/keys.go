package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

const (
	aptKeyrings = "/etc/apt/trusted.gpg.d"
	// legacyKeyring is where apt-key wrote. apt trusts it only before the release legacyKeyringEnd.
	legacyKeyring    = "/etc/apt/trusted.gpg"
	legacyKeyringEnd = "2.9.24"
)

type aptKeyArgs struct {
	ID            string `arg:"id" doc:"The key's ID or fingerprint. With it, a key that is there is not fetched, and no other key is accepted."`
	URL           string `arg:"url" exclusive:"source" doc:"Where to download the key."`
	File          string `arg:"file,path" exclusive:"source" doc:"A file on the node that holds it."`
	Data          string `arg:"data" exclusive:"source" doc:"The key itself, armored."`
	Keyserver     string `arg:"keyserver" exclusive:"source" doc:"A server to ask for id."`
	Keyring       string `arg:"keyring,path" doc:"The file to keep it in, instead of one of its own in /etc/apt/trusted.gpg.d."`
	State         string `arg:"state" default:"present" choices:"absent,present" doc:"Whether apt must trust it."`
	ValidateCerts bool   `arg:"validate_certs" default:"true" doc:"Check the server's certificate."`
}

func aptKey() module.Module {
	return module.New("apt_key", planAptKey).Documented(module.Doc{
		Summary:  "Make apt trust a signing key, or stop. Neither gpg nor apt-key is needed.",
		Examples: "- apt_key: {url: https://packages.example.org/key.asc, keyring: /etc/apt/keyrings/example.gpg}\n",
		Returns: []module.Return{
			returns.Text("id", "The key's ID as given, or as found."),
			returns.Text("key_id", "The same."),
			returns.Text("fp", "Its last 16 digits."),
			returns.Text("short_id", "Its last 8."),
			returns.Doc("before", value.TypeList, "The IDs that were trusted."),
			returns.Doc("after", value.TypeList, "Those that are, after a change."),
		},
	})
}

func (a aptKeyArgs) offered(ctx context.Context, node *module.Node, id string) ([]pgpKey, error) {
	source := a.URL + a.File
	switch {
	case a.Data != "":
		if keys, _ := parseKeys([]byte(a.Data)); keys != nil {
			return keys, nil
		}
		return nil, fmt.Errorf("data is %w", errNotAKey)
	case a.Keyserver != "" && id != "":
		if !strings.Contains(a.Keyserver, "://") {
			a.Keyserver = "hkp://" + a.Keyserver
		}
		server, err := url.Parse(a.Keyserver)
		if err != nil {
			return nil, err
		}
		if server.Scheme == "hkp" && server.Port() == "" {
			server.Host += ":11371"
		}
		source = strings.Replace(server.Scheme, "hkp", "http",
			1) + "://" + server.Host + "/pks/lookup?op=get&options=mr&search=0x" + id
	case source == "":
		return nil, errors.New("give the key as url, file or data, or as id with a keyserver")
	}
	return loadKeys(ctx, node, source, a.ValidateCerts)
}

// keyrings lists the files that count.
func (a aptKeyArgs) keyrings() []string {
	if a.Keyring != "" {
		return []string{a.Keyring}
	}
	paths, _ := filepath.Glob(aptKeyrings + "/*.[ga][ps][gc]")
	if conffile.Exists(legacyKeyring) && (a.State == "absent" || aptTrustsLegacyKeyring()) {
		paths = append(paths, legacyKeyring)
	}
	return paths
}

func aptTrustsLegacyKeyring() bool {
	db, _ := readDatabase(dpkgDirectory + "/status") // Where apt's release is unknown, it is taken for a new one.
	version := db.find("apt").field("Version")
	return version != "" && compareVersions(version, legacyKeyringEnd) < 0
}

func keysIn(paths ...string) (keys []pgpKey) {
	for _, path := range paths {
		data, _ := os.ReadFile(path) // What cannot be read, apt does not trust either.
		held, _ := parseKeys(data)
		keys = append(keys, held...)
	}
	return keys
}

func longIDs(keys []pgpKey) (ids []string) {
	for _, key := range keys {
		for _, fingerprint := range key.fingerprints {
			ids = append(ids, longID(fingerprint))
		}
	}
	return ids
}

func unexpired(keys []pgpKey) []pgpKey {
	return slices.DeleteFunc(slices.Clone(keys), func(k pgpKey) bool { return k.expiredAt(time.Now()) })
}

func planAptKey(ctx context.Context, node *module.Node, args aptKeyArgs) (plan module.Plan, err error) {
	id, valid := parseKeyID(args.ID)
	if args.ID != "" && !valid {
		return plan, fmt.Errorf("id must be 8, 16 or more hexadecimal digits, not %q", args.ID)
	}
	if err := node.Lock(ctx, aptKeyrings); err != nil {
		return plan, err
	}
	trusted := keysIn(args.keyrings()...)
	var offered []pgpKey
	if id == "" || args.State == "present" && !holdsKey(unexpired(trusted), id) {
		offered, err = args.offered(ctx, node, id)
		if err != nil {
			return plan, err
		}
		id = cmp.Or(id, longID(offered[0].fingerprints[0]))
		if !holdsKey(offered, id) {
			return plan, fmt.Errorf("the source holds the key %s, not %s", offered[0].fingerprints[0], id)
		}
		offered = slices.DeleteFunc(offered, func(k pgpKey) bool {
			newest := k.fingerprints[len(k.fingerprints)-1]
			noBetter := holdsKey(unexpired(trusted), newest) || holdsKey(trusted, newest) && k.expiredAt(time.Now())
			return args.ID != "" && !k.has(id) || noBetter
		})
	}
	if args.State == "absent" {
		plan, err = args.planRemoval(ctx, node, id)
	} else {
		plan, err = args.planAddition(ctx, node, offered)
	}
	changes := plan.Changes()
	return plan.Reporting(func(bool) (*value.Map, error) {
		values := returns.Texts("id", id, "key_id", id, "fp", longID(id), "short_id", id[len(id)-8:]).
			Set("before", value.Texts(longIDs(trusted)))
		if changes {
			values.Set("after", value.Texts(longIDs(keysIn(args.keyrings()...))))
		}
		return values, nil
	}), err
}

func (a aptKeyArgs) planRemoval(ctx context.Context, node *module.Node, id string) (plan module.Plan, err error) {
	for _, path := range a.keyrings() {
		if !holdsKey(keysIn(path), id) {
			continue
		}
		removal, err := editKeyring(ctx, node, path, []string{id}, nil)
		if err != nil {
			return plan, err
		}
		plan = plan.And(removal)
	}
	return plan, nil
}

// planAddition renews a key where it is, since apt might otherwise meet the old copy first.
func (a aptKeyArgs) planAddition(ctx context.Context, node *module.Node, keys []pgpKey) (plan module.Plan, err error) {
	homes := map[string][]pgpKey{}
	for _, key := range keys {
		primary := key.fingerprints[0]
		paths := slices.DeleteFunc(a.keyrings(), func(path string) bool { return !holdsKey(keysIn(path), primary) })
		if len(paths) == 0 {
			paths = []string{cmp.Or(a.Keyring, aptKeyrings+"/"+longID(primary)+".gpg")}
		}
		for _, path := range paths {
			homes[path] = append(homes[path], key)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(homes)) {
		var replaced []string
		for _, key := range homes[path] {
			replaced = append(replaced, key.fingerprints[0])
		}
		addition, err := editKeyring(ctx, node, path, replaced, homes[path])
		if err != nil {
			return plan, err
		}
		plan = plan.And(addition)
	}
	return plan, nil
}

func editKeyring(
	ctx context.Context, node *module.Node, path string, remove []string, add []pgpKey,
) (module.Plan, error) {
	file, err := conffile.Read(node, path)
	if err != nil {
		return module.Plan{}, err
	}
	keys, err := parseKeys([]byte(file.Text))
	if err != nil {
		return module.Plan{}, fmt.Errorf("%s is not a keyring that apt can read", path)
	}
	if len(add) == 0 { // A link may lead to a package's keyring, which other sources name in signed-by.
		file.Detach()
	}
	keys = append(slices.DeleteFunc(keys, func(k pgpKey) bool { return slices.ContainsFunc(remove, k.has) }), add...)
	switch {
	case len(keys) == 0:
		return file.Remove(), nil
	case strings.HasSuffix(path, ".asc"):
		return file.Write(ctx, armor(keys), conffile.Mode(0o644))
	}
	return file.Write(ctx, string(joinKeys(keys)), conffile.Mode(0o644))
}

type rpmKeyArgs struct {
	Key           string   `arg:"key,required" doc:"The URL or path of a key. To remove one, its ID will do."`
	Fingerprint   []string `arg:"fingerprint" doc:"The key must have one of these fingerprints."`
	State         string   `arg:"state" default:"present" choices:"absent,present" doc:"Whether rpm must trust it."`
	ValidateCerts bool     `arg:"validate_certs" default:"true" doc:"Check the server's certificate."`
}

func rpmKey() module.Module {
	return module.New("rpm_key", planRPMKey).Documented(module.Doc{
		Summary:  "Make rpm trust a signing key, or stop.",
		Examples: "- rpm_key: {key: https://packages.example.org/key.asc}\n",
		Returns:  []module.Return{returns.Text("key_id", "The key's ID or fingerprint.")},
	})
}

func planRPMKey(ctx context.Context, node *module.Node, args rpmKeyArgs) (plan module.Plan, err error) {
	var offered []pgpKey
	id, isID := parseKeyID(args.Key)
	if !isID {
		offered, err = loadKeys(ctx, node, args.Key, args.ValidateCerts)
		if err != nil {
			return plan, err
		}
		id = offered[0].fingerprints[0]
	}
	if expected := trimmed(args.Fingerprint); !isID && expected != nil {
		offered = slices.DeleteFunc(offered, func(k pgpKey) bool {
			return !slices.ContainsFunc(expected,
				func(text string) bool {
					wanted, _ := parseKeyID(text)
					return slices.Contains(k.fingerprints, wanted)
				})
		})
		if len(offered) == 0 {
			return plan, fmt.Errorf("the key's fingerprint is %s, which fingerprint does not list", id)
		}
	}
	listed, err := runcmd.Try(ctx, node, "rpm", "--query", "gpg-pubkey", "--queryformat", `%{VERSION} %{DESCRIPTION}\f`)
	if err != nil {
		return plan, err
	}
	var trusted []pgpKey
	for entry := range strings.SplitSeq(listed.Stdout, "\f") {
		keys, _ := parseKeys([]byte(entry)) // The last entry is empty.
		trusted = append(trusted, keys...)
		if args.State == "absent" && holdsKey(keys, id) {
			plan = module.Change("remove the key %s", id).
				By(runcmd.Step(node, "rpm", "--erase", "--allmatches", "gpg-pubkey-"+strings.Fields(entry)[0]))
		}
	}
	offered = slices.DeleteFunc(offered, func(k pgpKey) bool { return holdsKey(trusted, k.fingerprints[0]) })
	switch {
	case args.State == "absent":
	case isID && !holdsKey(trusted, id):
		return plan, errors.New("to import a key, give its URL or path instead of its ID")
	case len(offered) > 0:
		plan = module.Change("import the key %s", offered[0].fingerprints[0]).By(func(ctx context.Context) error {
			dir, err := os.MkdirTemp("", "muster-key")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			var text strings.Builder
			for i := range offered {
				text.WriteString(armor(offered[i : i+1]))
			}
			if err := os.WriteFile(dir+"/key", []byte(text.String()), 0o600); err != nil {
				return err
			}
			return runcmd.Step(node, "rpm", "--import", dir+"/key")(ctx)
		})
	}
	return plan.Returning(returns.Texts("key_id", id)), nil
}
