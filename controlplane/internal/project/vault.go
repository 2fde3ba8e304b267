package project

import (
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/jinja"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/proto/lazy"
	"github.com/musterfleet/muster/proto/value"
)

// DecryptError says that a vault could not be opened.
type DecryptError struct{ Err error }

func (e *DecryptError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *DecryptError) Unwrap() error { return e.Err }

// vaultValue is a !vault scalar. It is decrypted when it is first read, so a
// run needs only the passwords of the values that it uses.
type vaultValue struct{ force func() (value.Value, error) }

func (*vaultValue) Kind() value.Kind              { return value.KindOpaque }
func (*vaultValue) String() string                { return "!vault" }
func (v *vaultValue) Force() (value.Value, error) { return v.force() }

func (f *Files) vaulted(ciphertext string, pos source.Pos) value.Value {
	return &vaultValue{sync.OnceValues(func() (value.Value, error) {
		plaintext, _, err := f.keyring.Decrypt([]byte(ciphertext))
		if err != nil {
			return nil, source.At(pos, &DecryptError{err})
		}
		text := string(plaintext)
		f.secrets.Add(text)
		return jinja.Vaulted(text), nil
	})}
}

var templateTags = lazy.Regexp(`(?s)\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}`)

// registerLiterals makes secrets of the text between an encrypted template's
// tags, since the template as a whole never appears in what it renders.
func (f *Files) registerLiterals(template string) {
	for _, literal := range templateTags().Split(template, -1) {
		f.secrets.AddImplicit(literal)
	}
}

// registerTemplate is registerLiterals for a value in an encrypted file of variables.
func (f *Files) registerTemplate(text string, _ source.Pos) value.Value {
	f.registerLiterals(text)
	return value.Text(text)
}
