package accounts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/musterfleet/muster/executor/modules/internal/account"
	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type keyArgs struct {
	GenerateKey   bool   `arg:"generate_ssh_key" default:"false" doc:"Give the user an SSH key, unless it has one."`
	KeyType       string `arg:"ssh_key_type" default:"rsa" doc:"The key's type."`
	KeyBits       *int   `arg:"ssh_key_bits" doc:"Its size."`
	KeyFile       string `arg:"ssh_key_file,path" doc:"Its path, from the home directory. Left out, .ssh/id_TYPE."`
	KeyComment    string `arg:"ssh_key_comment" doc:"Its comment. Left out, one that names the node."`
	KeyPassphrase string `arg:"ssh_key_passphrase,secret" doc:"Its passphrase."`
}

// planHome makes the home of an existing user, which usermod does not.
func (u *userTask) planHome() module.Plan {
	home := cmp.Or(u.Home, u.have.Home)
	if !u.CreateHome || conffile.Exists(home) || u.MoveHome && conffile.Exists(u.have.Home) {
		return module.Plan{}
	}
	return module.Change("create home directory %s", home).On(home).By(func(ctx context.Context) error {
		owner, _ := account.Users.ByName(ctx, u.node, u.Name)
		if err := os.MkdirAll(filepath.Dir(home), 0o755); err != nil {
			return err
		}
		if err := os.Mkdir(home, 0o700); err != nil {
			return err
		}
		if skeleton := cmp.Or(u.Skeleton, "/etc/skel"); conffile.Exists(skeleton + "/.") {
			if err := runcmd.Step(u.node, "cp", "-a", "--", skeleton+"/.", home)(ctx); err != nil {
				return err
			}
		}
		var paths []string
		err := filepath.WalkDir(home, func(path string, _ fs.DirEntry, err error) error {
			paths = append(paths, path)
			return err
		})
		for _, path := range slices.Backward(paths) { // The user gets a directory only after all that is in it.
			err = errors.Join(err, os.Lchown(path, owner.ID, owner.GroupID))
		}
		return errors.Join(err, os.Chmod(home, u.homeMode()))
	})
}

func (u *userTask) homeMode() fs.FileMode {
	settings := map[string]string{}
	for _, line := range conffile.LinesOf("/etc/login.defs") {
		if fields := strings.Fields(line); len(fields) == 2 {
			settings[fields[0]] = fields[1]
		}
	}
	if mode, err := strconv.ParseUint(settings["HOME_MODE"], 8, 9); err == nil {
		return fs.FileMode(mode)
	}
	mask, err := strconv.ParseUint(cmp.Or(u.Umask, settings["UMASK"], "022"), 8, 9)
	if err != nil {
		return 0o700
	}
	return 0o777 &^ fs.FileMode(mask)
}

func (a keyArgs) path(home string) string {
	if filepath.IsAbs(a.KeyFile) {
		return a.KeyFile
	}
	return filepath.Join(home, cmp.Or(a.KeyFile, ".ssh/id_"+a.KeyType))
}

// keyExists reports whether either half of a key is there. A public one alone may be all that is left of a key in use.
func keyExists(path string) bool { return conffile.Exists(path) || conffile.Exists(path+".pub") }

func (u *userTask) planKey() module.Plan {
	if !u.GenerateKey || !u.Force && keyExists(u.path(cmp.Or(u.Home, u.have.Home, "/home/"+u.Name))) {
		return module.Plan{}
	}
	return module.Change("generate an SSH key for %s", u.Name).By(func(ctx context.Context) error {
		owner, _ := account.Users.ByName(ctx, u.node, u.Name)
		path := u.path(owner.Home)
		if !u.Force && keyExists(path) {
			return nil // It came with the home.
		}
		// The key is made apart, so that root follows no link that the user has laid.
		dir, err := os.MkdirTemp("", "muster-key")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		host, _ := os.Hostname()
		result, err := runcmd.InOwnDomain(ctx, u.node, strings.Repeat(u.KeyPassphrase+"\n", 2), module.Command{
			Argv: slices.Concat(
				[]string{
					"ssh-keygen",
					"-q",
					"-t",
					u.KeyType,
					"-C",
					cmp.Or(u.KeyComment, "ansible-generated on "+host),
					"-f",
					dir + "/key",
				},
				numbered("-b", "", u.KeyBits),
			),
			Env: []string{"SSH_ASKPASS_REQUIRE=never"},
		})
		if err := cmp.Or(runcmd.OneLine("ssh_key_passphrase", u.KeyPassphrase), err, result.Err()); err != nil {
			return err
		}
		if !conffile.Exists(filepath.Dir(path)) {
			if err := makePrivateDirectory(filepath.Dir(path), owner); err != nil {
				return err
			}
		}
		return errors.Join(handOver(dir+"/key", path, 0o600, owner),
			handOver(dir+"/key.pub", path+".pub", 0o644, owner))
	})
}

func makePrivateDirectory(path string, owner account.Entry) error {
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	return os.Lchown(path, owner.ID, owner.GroupID)
}

func handOver(from, to string, mode fs.FileMode, owner account.Entry) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	file, err := renameio.TempFile(filepath.Dir(to), to)
	if err != nil {
		return err
	}
	defer file.Cleanup()
	_, err = file.Write(data)
	err = errors.Join(err, file.Chown(owner.ID, owner.GroupID), file.Chmod(mode))
	if err != nil {
		return fmt.Errorf("write %s: %w", to, err)
	}
	return file.CloseAtomicallyReplace()
}

func (u *userTask) keyValues(ctx context.Context, owner account.Entry) *value.Map {
	if !u.GenerateKey {
		return nil
	}
	path := u.path(owner.Home)
	values := returns.Texts("ssh_key_file", path)
	if fingerprint, err := runcmd.Output(ctx, u.node, "ssh-keygen", "-l", "-f", path+".pub"); err == nil {
		values.Update(returns.Texts("ssh_fingerprint", strings.TrimSpace(fingerprint), "ssh_public_key",
			strings.Join(conffile.LinesOf(path+".pub"), "\n")))
	}
	return values
}
