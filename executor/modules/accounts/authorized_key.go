package accounts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/account"
	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/executor/modules/internal/web"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type authorizedKeyArgs struct {
	User          string  `arg:"user,required" doc:"Whose keys they are."`
	Key           string  `arg:"key,required" doc:"Public keys, one on each line, or a URL that serves them."`
	State         string  `arg:"state" default:"present" choices:"absent,present" doc:"Whether they must be there."`
	Path          string  `arg:"path,path" doc:"The file, if not ~/.ssh/authorized_keys."`
	ManageDir     bool    `arg:"manage_dir" default:"true" doc:"Make the file's directory, and keep it private to the user."`
	KeyOptions    *string `arg:"key_options" doc:"Options to put before each key."`
	Comment       *string `arg:"comment" doc:"A comment to replace that of each key."`
	Exclusive     bool    `arg:"exclusive" default:"false" doc:"Remove all other keys."`
	Follow        bool    `arg:"follow" default:"false" doc:"Write through a link, instead of replacing it."`
	ValidateCerts bool    `arg:"validate_certs" default:"true" doc:"Check the certificate of a URL's server."`
}

func authorizedKey() module.Module {
	return module.New("authorized_key", planAuthorizedKey).Documented(module.Doc{
		Summary:  "Let SSH keys log in as a user, or stop them.",
		Examples: "- authorized_key: {user: deploy, key: \"{{ lookup('file', 'deploy.pub') }}\"}\n",
		Returns: []module.Return{
			returns.Text("keyfile", "The file."),
			returns.Text("user", "As given."),
			returns.Text("key", "As given."),
			returns.Text("state", "As given. With path it describes the file, as mode, owner and size then do."),
		},
	})
}

type publicKey struct{ options, kind, blob, comment string }

var publicKeyForm = regexp.MustCompile(
	`^(?:((?:[^\s"#]|"(?:\\.|[^"\\])*")(?:[^\s"]|"(?:\\.|[^"\\])*")*)\s+)??((?:ssh|ecdsa|sk|rsa|webauthn)-[\w@.-]+)\s+([\w+/=]+)(?:\s+(.*))?$`)

func parsePublicKey(line string) (publicKey, bool) {
	parts := publicKeyForm.FindStringSubmatch(strings.TrimSpace(line))
	if parts == nil {
		return publicKey{}, false
	}
	return publicKey{parts[1], parts[2], parts[3], parts[4]}, true
}

func (k publicKey) String() string {
	return strings.TrimLeft(k.options+" "+k.kind+" "+k.blob+" "+k.comment, " ")
}

var keyOptionForm = regexp.MustCompile(`(?:[^,"]|"(?:\\.|[^"\\])*")+`)

// sorted puts the options in order, but for those whose place matters to sshd.
func (k publicKey) sorted() publicKey {
	options := keyOptionForm.FindAllString(k.options, -1)
	name := func(option string) string {
		name, _, _ := strings.Cut(strings.ToLower(option), "=")
		return strings.TrimPrefix(name, "no-")
	}
	if !slices.ContainsFunc(options, func(option string) bool { return name(option) == "restrict" }) {
		slices.SortStableFunc(options, func(a, b string) int { return strings.Compare(name(a), name(b)) })
		k.options = strings.Join(options, ",")
	}
	return k
}

func (k publicKey) equals(other publicKey) bool {
	return k.blob == other.blob && k.sorted() == other.sorted()
}

func (a authorizedKeyArgs) keys(ctx context.Context, node *module.Node) (keys []publicKey, err error) {
	text := a.Key
	if scheme, _, _ := strings.Cut(text, "://"); scheme == "http" || scheme == "https" || scheme == "file" {
		data, err := web.NewRequest(strings.TrimSpace(text), a.ValidateCerts).Read(ctx, node)
		text = string(data)
		if err != nil {
			return nil, err
		}
	}
	for i, line := range conffile.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		key, valid := parsePublicKey(line)
		if !valid {
			return nil, fmt.Errorf("invalid key specified: line %d of key is not an SSH public key", i+1)
		}
		key.options, key.comment = strings.TrimSpace(*cmp.Or(a.KeyOptions,
			&key.options)), strings.TrimSpace(*cmp.Or(a.Comment, &key.comment))
		if err := runcmd.OneLine("key_options and comment", key.options, key.comment); err != nil {
			return nil, err
		}
		if again, _ := parsePublicKey(key.String()); again != key {
			return nil, errors.New("key_options must be joined by commas, with spaces only inside double quotes")
		}
		// As in Ansible, the last line of one key counts.
		keys = slices.DeleteFunc(keys, func(earlier publicKey) bool { return earlier.blob == key.blob })
		keys = append(keys, key)
	}
	return keys, nil
}

func (a authorizedKeyArgs) edit(lines []string, keys []publicKey) []string {
	lines = slices.DeleteFunc(lines, func(line string) bool {
		old, isKey := parsePublicKey(line)
		if !isKey {
			return false
		}
		at := slices.IndexFunc(keys, func(k publicKey) bool { return k.blob == old.blob })
		if a.State == "absent" {
			return at >= 0
		}
		return at < 0 && a.Exclusive || at >= 0 && !slices.ContainsFunc(keys, old.equals)
	})
	for _, key := range keys {
		if a.State == "present" &&
			!slices.ContainsFunc(lines,
				func(line string) bool { old, _ := parsePublicKey(line); return old.equals(key) }) {
			lines = append(lines, key.String())
		}
	}
	return lines
}

func (a authorizedKeyArgs) values(ctx context.Context, node *module.Node, file string) *value.Map {
	optional := func(text *string) value.Value {
		if text == nil {
			return value.Null{}
		}
		return value.Text(*text)
	}
	values := returns.Texts("keyfile", file, "user", a.User, "key", a.Key, "state", a.State).
		Set("comment", optional(a.Comment)).Set("key_options", optional(a.KeyOptions)).Set("path", value.Null{}).
		Set("exclusive", value.Bool(a.Exclusive)).Set("follow", value.Bool(a.Follow)).
		Set("manage_dir", value.Bool(a.ManageDir)).Set("validate_certs", value.Bool(a.ValidateCerts))
	if a.Path == "" {
		return values
	}
	return fsattr.Describe(ctx, node, a.Path, values.Set("path", value.Text(a.Path)))
}

func planAuthorizedKey(ctx context.Context, node *module.Node, args authorizedKeyArgs) (plan module.Plan, err error) {
	keys, err := args.keys(ctx, node)
	if err != nil {
		return plan, err
	}
	owner, exists := account.Users.ByName(ctx, node, args.User)
	if !exists {
		return plan, &module.Missing{
			Err:       &module.Failure{Message: "Failed to lookup user " + args.User},
			What:      "user " + args.User,
			Then:      "change the keys of " + args.User,
			Tolerated: args.Path != "",
		}
	}
	path := cmp.Or(args.Path, filepath.Join(owner.Home, ".ssh/authorized_keys"))
	if err := node.Lock(ctx, path); err != nil {
		return plan, err
	}
	dir, err := fsattr.Observe(filepath.Dir(path))
	if err != nil {
		return plan, err
	}
	var file *conffile.File
	if args.Follow {
		file, err = conffile.Read(node, path)
	} else {
		file, err = readKeyFile(ctx, node, path, owner)
	}
	if err != nil {
		return plan, err
	}
	plan = plan.Reporting(func(bool) (*value.Map, error) { return args.values(ctx, node, path), nil })
	lines := args.edit(conffile.Lines(file.Text), keys)
	if slices.Equal(lines, conffile.Lines(file.Text)) {
		return plan, nil
	}
	private := fsattr.Args{
		Mode:  fsattr.Exactly(0o700),
		Owner: strconv.Itoa(owner.ID),
		Group: strconv.Itoa(owner.GroupID),
	}.WithPolicyLabel()
	if args.ManageDir && dir.State() == fsattr.Directory {
		wanted, err := private.Resolve(ctx, node)
		if err != nil {
			return plan, err
		}
		changes, err := wanted.Compare(ctx, dir)
		plan = plan.And(changes.Located().Plan())
		if err != nil {
			return plan, err
		}
	}
	private.Mode = fsattr.Exactly(0o600)
	write, err := file.Write(ctx, conffile.Join(lines), private)
	if args.ManageDir && !dir.Exists() {
		return plan.And(module.Change("create file %s", path).
			On(path).
			Showing(conffile.Diff(path, "", conffile.Join(lines))).
			By(func(ctx context.Context) error {
				return createKeyFile(ctx, node, path, conffile.Join(lines), owner, private)
			})), err
	}
	return plan.And(write), err
}

// createKeyFile also makes the file's directory.
func createKeyFile(
	ctx context.Context, node *module.Node, path, text string, owner account.Entry, attributes fsattr.Args,
) error {
	if err := makePrivateDirectory(filepath.Dir(path), owner); err != nil {
		return err
	}
	if err := fsattr.RestoreLabel(ctx, node, filepath.Dir(path)); err != nil {
		return err
	}
	place, err := holdKeyFile(ctx, path, owner)
	if err != nil {
		return err
	}
	write, err := conffile.Observed(node, place.Vacant(), "").Write(ctx, text, attributes)
	if err != nil {
		return err
	}
	return module.Apply(ctx, write)
}
