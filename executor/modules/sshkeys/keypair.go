// Package sshkeys holds the module that makes pairs of SSH keys.
package sshkeys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type args struct {
	Path       string  `arg:"path,required,path" doc:"The private key. The public one has .pub added."`
	State      string  `arg:"state" default:"present" choices:"present,absent" doc:"Whether the pair must exist."`
	Type       string  `arg:"type" default:"rsa" choices:"rsa,dsa,rsa1,ecdsa,ed25519" doc:"The algorithm."`
	Size       *int    `arg:"size" doc:"The bits of the key. Left out, they are 4096 for rsa, 1024 for dsa and 256 for ecdsa. ed25519 has one size."`
	Comment    *string `arg:"comment" doc:"The comment of the public key."`
	Passphrase string  `arg:"passphrase,secret" doc:"What protects the private key."`
	Format     string  `arg:"private_key_format" default:"auto" choices:"auto,pkcs1,pkcs8,ssh" doc:"How the private key is written. auto accepts any, and leaves that of a new one to ssh-keygen."`
	Regenerate string  `arg:"regenerate" default:"partial_idempotence" choices:"never,fail,partial_idempotence,full_idempotence,always" doc:"When a key is replaced. partial_idempotence does so if its type, size or format differs, where fail fails. full_idempotence also does if it cannot be read."`
	Force      bool    `arg:"force" default:"false" doc:"The same as regenerate: always."`
	Backend    string  `arg:"backend" default:"auto" choices:"auto,cryptography,opensshbin" doc:"Each of them uses ssh-keygen. opensshbin takes no passphrase or format."`
	fsattr.Args
}

// Keypair returns the openssh_keypair module.
func Keypair() module.Module {
	return module.New("openssh_keypair", planKeypair).Documented(module.Doc{
		Summary:  "Make a pair of SSH keys. The mode, owner and label are for both files.",
		Examples: "- openssh_keypair: {path: /etc/ssh/deploy_key, type: ed25519, comment: deploy}\n",
		Returns: []module.Return{
			returns.Text("public_key", "The public key, without its comment."),
			returns.Text("comment", "That comment."),
			returns.Text("fingerprint", "Its SHA-256 fingerprint."),
			returns.Text("filename", "The private key's file."),
			returns.Text("type", "As given."),
			returns.Doc("size", value.TypeInt, "The bits that were asked for."),
		},
	})
}

func (a args) bits() (int, error) {
	usual := map[string]int{"rsa": 4096, "rsa1": 4096, "dsa": 1024, "ecdsa": 256, "ed25519": 256}[a.Type]
	if a.Size == nil || a.Type == "ed25519" {
		return usual, nil
	}
	switch size := *a.Size; {
	case a.Type == "dsa" && size != usual:
		return 0, errors.New("DSA keys must be exactly 1024 bits")
	case a.Type == "ecdsa" && !slices.Contains([]int{256, 384, 521}, size):
		return 0, errors.New("the size of an ECDSA key must be 256, 384 or 521")
	case a.Type != "ecdsa" && size < 1024:
		return 0, errors.New("for RSA keys, the minimum size is 1024 bits")
	}
	return *a.Size, nil
}

func (a args) check() error {
	if a.Backend == "opensshbin" && a.Format != "auto" {
		return errors.New("'auto' is the only valid option for 'private_key_format' " +
			"when 'backend' is not 'cryptography'")
	}
	if len(a.Passphrase) > longestPassphrase {
		return fmt.Errorf("passphrase must not be longer than %d bytes", longestPassphrase)
	}
	return runcmd.OneLine("passphrase and comment", a.Passphrase, a.comment())
}

func (a args) comment() string {
	if a.Comment == nil {
		return ""
	}
	return *a.Comment
}

// task is one call of the module.
type task struct {
	args
	node   *module.Node
	size   int
	wanted fsattr.Wanted
	// privateFile and publicFile are as they were found. A link is read through, but replaced by a write.
	privateFile, publicFile fsattr.Info
	before, after           pair
}

// pair is what the two files hold. The key of a file that is missing or cannot be understood is zero.
type pair struct {
	private, public key
	format          string
}

func planKeypair(ctx context.Context, node *module.Node, a args) (plan module.Plan, err error) {
	if a.Backend == "opensshbin" && a.Passphrase != "" {
		node.Warn("backend opensshbin ignores passphrase, so the key is not protected; leave backend out")
		a.Passphrase = ""
	}
	if a.Force {
		a.Regenerate = "always"
	}
	t := &task{args: a, node: node}
	t.size, err = a.bits()
	if err := cmp.Or(err, a.check()); err != nil {
		return plan, err
	}
	if err := t.observe(ctx); err != nil {
		return plan, err
	}
	t.after = t.before
	if a.State == "absent" {
		plan = remove(t.privateFile).And(remove(t.publicFile))
	} else {
		plan, err = t.planPresent(ctx)
	}
	return plan.Reporting(t.report).ReturningDiff(t.diff), err
}

func (t *task) observe(ctx context.Context) (err error) {
	dir := filepath.Dir(t.Path)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return &module.Missing{
			Err:  &module.Failure{Message: "The directory " + dir + " does not exist or the file is not a directory"},
			Path: dir,
			What: "directory " + dir,
			Then: "generate the key " + t.Path,
		}
	}
	if info, err := os.Stat(t.Path); err == nil && info.IsDir() {
		return &module.Failure{Message: t.Path + " is a directory. Please specify a path to a file."}
	}
	if err := t.node.Lock(ctx, t.Path); err != nil {
		return err
	}
	// The directory stays open, so that its owner cannot have a key read in one place and written in another.
	place, held, err := fsattr.Info{Path: t.Path}.Hold()
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, held.Close)
	t.privateFile, err = place.Again()
	if err != nil {
		return err
	}
	t.publicFile, err = held.Observe(place.Name() + ".pub")
	if err != nil {
		return err
	}
	public, _ := readKeyFile(t.publicFile) // One that cannot be read is written anew.
	t.before.public = parseKey(string(public))
	if !conffile.Exists(t.Path) {
		return nil
	}
	t.before.private, t.before.format, err = t.readPrivate(ctx)
	if t.State == "absent" {
		return nil // A key need not be readable to be removed.
	}
	return err
}

func remove(file fsattr.Info) module.Plan {
	if !file.Exists() {
		return module.Plan{}
	}
	return module.Change("remove file %s", file.Path).On(file.Path).
		By(func(context.Context) error { return file.Remove() })
}

func (t *task) mustGenerate() (bool, error) {
	const toForce = " Will not proceed. To replace it, set regenerate to full_idempotence or always."
	old := t.before.private
	fits := old.algorithm == t.Type && old.bits == t.size && (t.Format == "auto" || t.Format == t.before.format)
	switch {
	case !conffile.Exists(t.Path) || t.Regenerate == "always":
		return true, nil
	case t.Regenerate == "full_idempotence":
		return !fits, nil
	case old == key{}:
		const unreadable = "Unable to read the key. The key is protected with a passphrase or broken."
		return false, &module.Failure{Message: unreadable + toForce}
	case t.Regenerate == "fail" && !fits:
		return false, &module.Failure{Message: "Key has wrong type and/or size." + toForce}
	}
	return !fits && t.Regenerate != "never", nil
}

func (t *task) planPresent(ctx context.Context) (plan module.Plan, err error) {
	t.wanted, err = t.Resolve(ctx, t.node)
	if err != nil {
		return plan, err
	}
	generate, err := t.mustGenerate()
	if err != nil {
		return plan, err
	}
	if generate {
		return t.wanted.Require(module.Change("generate the key %s", t.Path).On(t.Path).By(t.generate), true)
	}
	changes, err := t.wanted.Compare(ctx, t.privateFile)
	if err != nil {
		return plan, err
	}
	plan = changes.Located().Plan()
	public := t.before.public
	if public.String() != t.before.private.String() || t.Comment != nil && public.comment != *t.Comment {
		rewrite := module.Change("write the public key %s", t.publicFile.Path).On(t.publicFile.Path)
		return t.wanted.Require(plan.And(rewrite.By(t.rewritePublic)), false)
	}
	changes, err = t.wanted.Compare(ctx, t.publicFile)
	if err != nil {
		return plan, err
	}
	return t.wanted.Require(plan.And(changes.Located().Plan()), false)
}

// write replaces one of the two files. It shows no diff, which would hold a private key.
func (t *task) write(ctx context.Context, place fsattr.Info, text []byte, usual fsattr.Perm) error {
	old, err := place.Again()
	if err != nil {
		return err
	}
	perm := usual
	// A private key does not inherit the mode of a file that was open to all.
	exposed := usual == privatePerm && old.Perm()&0o007 != 0
	if old.Exists() && old.State() != fsattr.Link && !exposed {
		perm = old.Perm()
	}
	file := replace.File{Old: old, Wanted: t.wanted.WithMode(fsattr.Exactly(t.Mode.Apply(perm, false)))}
	file.Fill = func(_ context.Context, w io.Writer) error {
		_, err := w.Write(text)
		return err
	}
	plan, err := file.Plan(t.node)
	if err != nil {
		return err
	}
	return module.Apply(ctx, plan)
}

const (
	privatePerm fsattr.Perm = 0o600
	publicPerm  fsattr.Perm = 0o644
)

func (t *task) generate(ctx context.Context) error {
	private, public, err := t.newPair(ctx)
	if err != nil {
		return err
	}
	if err := t.write(ctx, t.privateFile, private, privatePerm); err != nil {
		return err
	}
	made := parseKey(string(public))
	t.after = pair{private: made, public: made, format: formatOf(private)}
	return t.write(ctx, t.publicFile, public, publicPerm)
}

func (t *task) rewritePublic(ctx context.Context) error {
	// Only OpenSSH's own format has a comment, and a protected key is not encrypted anew for one.
	if t.comment() != "" && t.before.format == "ssh" && t.Passphrase == "" && t.privateFile.State() != fsattr.Link {
		private, err := t.withComment(ctx)
		if err != nil {
			return err
		}
		if err := t.write(ctx, t.privateFile, private, privatePerm); err != nil {
			return err
		}
	}
	t.after.public = t.before.private
	t.after.public.comment = t.comment()
	line := strings.TrimSuffix(t.after.public.String()+" "+t.comment(), " ")
	return t.write(ctx, t.publicFile, []byte(line+"\n"), publicPerm)
}

func (t *task) report(bool) (*value.Map, error) {
	values := returns.Texts("filename", t.Path, "type", t.Type, "fingerprint", t.after.private.fingerprint,
		"public_key", t.after.public.String(), "comment", t.after.public.comment)
	return values.Set("size", value.Int(t.size)), nil
}

func (p pair) values() *value.Map {
	values := value.NewMap(6)
	if p.private != (key{}) {
		values.Set("size", value.Int(p.private.bits))
		values.Update(returns.Texts("type", p.private.algorithm, "fingerprint", p.private.fingerprint))
		values.Set("format", value.Text(strings.ToUpper(p.format)))
	}
	if p.public != (key{}) {
		values.Update(returns.Texts("comment", p.public.comment, "public_key", p.public.blob))
	}
	return values
}

func (t *task) diff(asked bool, _ value.List) value.Value {
	if !asked {
		return nil
	}
	after := t.after
	if t.State == "absent" {
		after = pair{}
	}
	return value.NewMap(2).Set("before", t.before.values()).Set("after", after.values())
}
