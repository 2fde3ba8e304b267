package accounts

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type knownHostsArgs struct {
	Name     string `arg:"name,required" alias:"host" doc:"The host, as name or [name]:port."`
	Key      string `arg:"key" doc:"Lines as in known_hosts. Each replaces the host's key of its type. With absent and no key, all of the host's go."`
	Path     string `arg:"path,path" default:"~/.ssh/known_hosts" doc:"The file."`
	HashHost bool   `arg:"hash_host" default:"false" doc:"Write the host's name as a hash."`
	State    string `arg:"state" default:"present" choices:"absent,present" doc:"Whether the key must be there."`
}

func knownHosts() module.Module {
	return module.New("known_hosts", planKnownHosts).Documented(module.Doc{
		Summary:  "Add or remove the SSH keys by which another host is known.",
		Examples: "- known_hosts: {name: git.example.org, key: \"{{ lookup('file', 'git.known') }}\"}\n",
		Returns: []module.Return{
			returns.Text("name", "As given, with key and hash_host beside it."),
			returns.Text("path", "The file, with its mode, owner, group, uid, gid, size and state beside it."),
		},
	})
}

type hostKey struct{ marker, hosts, kind, blob string }

func parseHostKey(line string) (key hostKey) {
	fields := strings.Fields(line)
	if len(fields) > 0 && fields[0][0] == '@' {
		key.marker = fields[0]
		fields = fields[1:]
	}
	if len(fields) >= 3 && fields[0][0] != '#' {
		key.hosts = fields[0]
		key.kind = fields[1]
		key.blob = fields[2]
	}
	return key
}

func hashHost(name string, salt []byte) string {
	mac := hmac.New(sha1.New, salt)
	mac.Write([]byte(name))
	return "|1|" + base64.StdEncoding.EncodeToString(salt) + "|" + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func (k hostKey) isHashed() bool { return strings.HasPrefix(k.hosts, "|") }

func (k hostKey) names(host string) bool {
	if parts := strings.Split(k.hosts, "|"); len(parts) == 4 {
		salt, _ := base64.StdEncoding.DecodeString(parts[2]) // A bad salt matches nothing.
		return k.hosts == hashHost(host, salt)
	}
	return k.hosts != "" && slices.Contains(strings.Split(strings.ToLower(k.hosts), ","), host)
}

func planKnownHosts(ctx context.Context, node *module.Node, args knownHostsArgs) (module.Plan, error) {
	host := strings.ToLower(args.Name)
	present := args.State == "present"
	if args.Key == "" && present {
		return module.Plan{}, errors.New("key is needed unless state is absent")
	}
	if args.Key != "" && strings.Contains(host, ",") {
		return module.Plan{}, &module.Failure{Message: "Comma separated list of names is not supported. " +
			"Please pass a single name to lookup in the known_hosts file."}
	}
	file, err := conffile.Edit(ctx, node, args.Path)
	if err != nil {
		return module.Plan{}, err
	}
	lines := slices.DeleteFunc(conffile.Lines(file.Text), func(line string) bool {
		old := parseHostKey(line)
		return args.Key == "" && old.marker == "" && old.names(host)
	})
	for _, line := range conffile.Lines(args.Key) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		key := parseHostKey(line)
		found := false
		if !key.names(host) {
			const message = "Host parameter does not match hashed host field in supplied key"
			return module.Plan{}, &module.Failure{Message: message}
		}
		lines = slices.DeleteFunc(lines, func(line string) bool {
			old := parseHostKey(line)
			rival := old.names(host) && old.kind == key.kind && old.marker == key.marker
			// A line that hides the name when it should not, or the other way round, is written anew.
			respelled := present && old.isHashed() != (args.HashHost || key.isHashed())
			same := old.blob == key.blob && !respelled
			found = found || rival && same
			return rival && (present && !same && (key.marker == "" || old.blob == key.blob) || !present && same)
		})
		if args.HashHost {
			salt := make([]byte, sha1.Size)
			_, _ = rand.Read(salt) // It never fails.
			line = strings.Replace(line, key.hosts, hashHost(host, salt), 1)
		}
		if present && !found {
			lines = append(lines, line)
		}
	}
	plan, err := file.WriteLines(ctx, lines)
	plan = plan.ReturningDiff(func(bool, value.List) value.Value {
		if !plan.Changes() {
			return file.Comparison(file.Text)
		}
		return file.Comparison(conffile.Join(lines))
	})
	return plan.Reporting(func(bool) (*value.Map, error) {
		values := returns.Texts("name", args.Name, "path", args.Path, "state", args.State).
			Set("hash_host", value.Bool(args.HashHost))
		values.Set("key", value.Null{})
		if args.Key != "" {
			values.Set("key", value.Text(args.Key))
		}
		return fsattr.Describe(ctx, node, args.Path, values), nil
	}), err
}
