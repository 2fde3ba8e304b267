package lookups

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

const (
	lowercase      = "abcdefghijklmnopqrstuvwxyz"
	uppercase      = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits         = "0123456789"
	maxPasswordLen = 1 << 16
)

type passwordOptions struct {
	Length  int         `arg:"length" default:"20" doc:"How many characters a new password has."`
	Chars   value.Value `arg:"chars" doc:"What it is made of: characters, and classes such as ascii_letters, digits and punctuation."`
	Encrypt string      `arg:"encrypt" doc:"Give this hash of it, such as sha512_crypt. The salt is kept in the file."`
	Ident   string      `arg:"ident" doc:"The variant of bcrypt."`
	Seed    value.Value `arg:"seed" doc:"Make the same password for the same seed."`
}

func (o passwordOptions) alphabet() []rune {
	classes := map[string]string{
		"ascii_letters":   lowercase + uppercase,
		"ascii_lowercase": lowercase,
		"ascii_uppercase": uppercase,
		"digits":          digits,
		"hexdigits":       digits + "abcdefABCDEF",
		"octdigits":       "01234567",
		"punctuation":     "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~",
	}
	specs := []string{"ascii_letters", "digits", ".,:-_"}
	if chars, isList := o.Chars.(value.List); isList {
		specs = request{terms: chars}.texts()
	} else if chars, isText := value.AsText(o.Chars); isText {
		specs = strings.Split(string(chars), ",")
		if strings.Contains(string(chars), ",,") {
			specs = append([]string{","}, specs...)
		}
	}
	var alphabet []rune
	for _, spec := range specs {
		if class, ok := classes[spec]; ok {
			spec = class
		}
		alphabet = append(alphabet, []rune(spec)...)
	}
	return alphabet
}

func drawText(alphabet []rune, length int, below func(int) int) string {
	text := make([]rune, length)
	for i := range text {
		text[i] = alphabet[below(len(alphabet))]
	}
	return string(text)
}

func randomText(alphabet []rune, length int) string {
	return drawText(alphabet, length, func(limit int) int {
		n, _ := rand.Int(rand.Reader, big.NewInt(int64(limit))) // The system's source never fails.
		return int(n.Int64())
	})
}

func (o passwordOptions) generate() (string, error) {
	alphabet := o.alphabet()
	if len(alphabet) == 0 || o.Length < 1 || o.Length > maxPasswordLen {
		return "", fmt.Errorf("it needs some chars, and a length from 1 to %d", maxPasswordLen)
	}
	if o.Seed == nil {
		return randomText(alphabet, o.Length), nil
	}
	seed := python.TextSeed(value.String(o.Seed))
	if number, ok := o.Seed.(value.Int); ok {
		seed = big.NewInt(int64(number))
	}
	return drawText(alphabet, o.Length, python.NewRandom(seed).Below), nil
}

// KeepPassword stores a password's file beyond the run, before anything uses it.
// It returns the line that counts, which is another if a rival run was first.
type KeepPassword func(NewPassword) (line string, err error)

// NewPassword is a file that the password lookup is about to write.
type NewPassword struct {
	Path string
	// Before is what it holds now, and Line what it is to hold.
	Before, Line string
	// Seeded is set if the same password can be made again.
	Seeded bool
}

// completeLine returns the line of a password's file, with whatever the options need and before lacks.
func (o passwordOptions) completeLine(before string) (line string, err error) {
	line = before
	if line == "" {
		line, err = o.generate()
	}
	if o.Encrypt != "" && !strings.Contains(line, " salt=") {
		line += " salt=" + newSalt(o.Encrypt)
	}
	if o.Encrypt != "" && o.Ident != "" && !strings.Contains(line, " ident=") {
		line += " ident=" + o.Ident
	}
	return line, err
}

// passwordLine reads a password's file, and writes it if it is missing or incomplete.
func (l *Registry) passwordLine(path string, options passwordOptions) (string, error) {
	l.passwords.Lock()
	defer l.passwords.Unlock()
	stored, err := l.Files.Data(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	before := strings.TrimRight(string(stored), " \t\r\n")
	line, err := options.completeLine(before)
	if err != nil || line == before || path == os.DevNull {
		return line, err
	}
	if project.IsVault(path) {
		return "", fmt.Errorf("%s is a vault and holds no salt; add ` salt=…` to its line", l.Files.Shown(path))
	}
	if l.KeepPassword != nil {
		line, err = l.KeepPassword(NewPassword{Path: path, Before: before, Line: line, Seeded: options.Seed != nil})
		if err != nil {
			return "", err
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	return line, project.Replace(path, []byte(line+"\n"))
}

// password keeps its file as Ansible does: "PASSWORD salt=SALT ident=IDENT".
func password(r request, name string, options passwordOptions) (value.List, error) {
	path := project.SearchPath{r.search[len(r.search)-1]}.Candidates("", name)[0]
	line, err := r.registry.passwordLine(path, options)
	if err != nil {
		return nil, err
	}
	line, ident, _ := strings.Cut(line, " ident=")
	plain, salt, _ := strings.Cut(line, " salt=")
	r.registry.Secrets.Add(plain)
	if options.Encrypt == "" {
		return value.List{value.Text(plain)}, nil
	}
	operands := value.NewMap(4).
		Set("plain", value.Text(plain)).
		Set("scheme", value.Text(options.Encrypt)).
		Set("salt", value.Text(salt)).
		Set("ident", value.Text(ident))
	hash, err := r.with(operands).
		Eval(jinja.NewExpr("plain | password_hash(scheme, salt=salt, ident=ident or none)", source.Pos{}))
	return value.List{hash}, err
}

func newSalt(scheme string) string {
	alphabet := []rune(lowercase + uppercase + digits + "./")
	switch {
	case slices.Contains([]string{"bcrypt", "blowfish"}, scheme):
		return randomText(alphabet, 21) + "." // The last character holds only two bits.
	case strings.HasPrefix(scheme, "md5"):
		return randomText(alphabet, 8)
	}
	return randomText(alphabet, 16)
}
