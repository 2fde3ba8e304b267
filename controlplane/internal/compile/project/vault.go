package project

import (
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// DecryptError says that a vault could not be opened.
type DecryptError struct{ Err error }

func (e *DecryptError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *DecryptError) Unwrap() error { return e.Err }

// decrypt is the one place that opens a vault, so that nothing is decrypted without being registered.
func (f *Files) decrypt(ciphertext []byte, register func(plaintext string)) ([]byte, error) {
	plaintext, _, err := f.keyring.Decrypt(ciphertext)
	if err == nil {
		register(string(plaintext))
	}
	return plaintext, err
}

// Decrypt opens a vault that a plugin has read, be it a file of any kind or one value.
func (f *Files) Decrypt(ciphertext []byte) ([]byte, error) {
	return f.decrypt(ciphertext, func(plaintext string) {
		root, err := yaml.Parse(&source.File{Text: plaintext, Confidential: true})
		switch {
		case !strings.Contains(strings.TrimSpace(plaintext), "\n"):
			f.secrets.Add(plaintext)
			f.registerVariables(plaintext)
		case err == nil && root != nil && root.Kind == yaml.Mapping:
			f.registerVariables(plaintext)
		default:
			f.registerLiterals(plaintext)
		}
	})
}

const vaultHeader = "$ANSIBLE_VAULT;"

// inlineVaults holds the !vault values that the run has come across.
type inlineVaults struct {
	mu sync.Mutex
	// openers maps each ciphertext to what decrypts it, once.
	openers map[string]func() ([]byte, error)
}

// vaultValue is a !vault scalar. Reading it fails only if it cannot be opened,
// so a run needs only the passwords of the values that it uses.
type vaultValue struct {
	ciphertext string
	open       func() ([]byte, error)
	pos        source.Pos
}

func (*vaultValue) Kind() value.Kind { return value.KindOpaque }
func (*vaultValue) String() string   { return "!vault" }

// Ciphertext implements [jinja.Sealed].
func (v *vaultValue) Ciphertext() string { return v.ciphertext }

func (v *vaultValue) Force() (value.Value, error) {
	plaintext, err := v.open()
	if err != nil {
		return nil, source.At(v.pos, &DecryptError{err})
	}
	return jinja.Vaulted(string(plaintext)), nil
}

func (f *Files) vaulted(ciphertext string, pos source.Pos) value.Value {
	return &vaultValue{ciphertext, f.opener(ciphertext, f.secrets.Add), pos}
}

// opener has a value that is new to the run decrypted in the background, since a node may print it before any
// template has read it. That takes milliseconds for each, so only output waits for it, and the tasks do not.
func (f *Files) opener(ciphertext string, register func(plaintext string)) func() ([]byte, error) {
	inline := &f.inline
	inline.mu.Lock()
	defer inline.mu.Unlock()
	if open := inline.openers[ciphertext]; open != nil {
		return open
	}
	if inline.openers == nil {
		inline.openers = map[string]func() ([]byte, error){}
	}
	open := sync.OnceValues(func() ([]byte, error) { return f.decrypt([]byte(ciphertext), register) })
	inline.openers[ciphertext] = open
	if len(f.keyring.Identities) > 0 {
		f.inBackground(func() { _, _ = open() }) // It is an error only to a task that reads the value.
	}
	return open
}

// inBackground has output wait for a decryption, of which each processor does one at a time.
func (f *Files) inBackground(decrypt func()) {
	f.secrets.Expect(func() {
		f.turns <- struct{}{}
		decrypt()
		<-f.turns
	})
}

// openInline finds the !vault values of a file by their names, which say whether one is public, or a password.
func (f *Files) openInline(file *source.File) {
	if len(f.keyring.Identities) == 0 || !strings.Contains(file.Text, vaultHeader) {
		return
	}
	root, err := yaml.Parse(file)
	if err == nil {
		f.openBeneath(root, "", false)
	}
}

func (f *Files) openBeneath(node *yaml.Node, name string, public bool) {
	public = public || f.isPublic(name)
	if node.IsNull() {
		return
	}
	if node.IsVault() {
		f.opener(node.Text, func(plaintext string) {
			switch {
			case public:
			case mask.IsOrdinary(plaintext):
				f.secrets.AddVariable(name, plaintext)
			default:
				f.secrets.AddNamed(name, plaintext)
			}
		})
	}
	for _, item := range node.Items {
		f.openBeneath(item, name, public)
	}
	for _, pair := range node.Pairs {
		f.openBeneath(pair.Value, pair.Key.Text, public)
	}
}
