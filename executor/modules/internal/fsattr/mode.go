package fsattr

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/proto/value"
)

// Perm is the twelve permission bits, as chmod takes them.
type Perm uint32

const (
	allBits    Perm = 0o7777
	setIDBits  Perm = 0o6000
	plainBits  Perm = 0o777
	newFileMax Perm = 0o666
)

func (p Perm) String() string { return fmt.Sprintf("%04o", uint32(p)) }

// Mode is a mode argument: an integer, octal text, chmod's symbolic form, or
// "preserve". The zero Mode changes nothing.
type Mode struct {
	// Preserve asks for the mode of a source, which the module must then supply with [Exactly].
	Preserve bool

	exact   *Perm
	clauses []clause
}

// clause is one operation of a symbolic mode, such as the "+x" of "u+x-w".
type clause struct {
	// who is the bits that it may touch; zero means all that the umask allows.
	who      Perm
	operator byte
	letters  string
}

// Exactly returns the mode that sets these bits and no others.
func Exactly(perm Perm) Mode { return Mode{exact: &perm} }

// Given reports whether m asks for anything.
func (m Mode) Given() bool { return m.exact != nil || m.clauses != nil }

// UnmarshalValue implements [value.Unmarshaler].
func (m *Mode) UnmarshalValue(v value.Value) error {
	text := strings.TrimSpace(value.String(v))
	number, err := strconv.ParseInt(strings.TrimPrefix(text, "0o"), 8, 64)
	if n, ok := v.(value.Int); ok {
		number = int64(n)
		err = nil
	}
	switch {
	case text == "preserve":
		m.Preserve = true
	case err != nil:
		m.clauses, err = parseSymbolic(text)
		if err != nil {
			return fmt.Errorf(`mode must be in octal or symbolic form, such as "0644" or "u=rw,g=r,o=", and %q %w`,
				text, err)
		}
	case number < 0 || number > int64(allBits):
		return fmt.Errorf(`%s holds more than permission bits; write the mode as quoted octal, such as "0644"`, text)
	default:
		*m = Exactly(Perm(number))
	}
	return nil
}

func parseSymbolic(text string) ([]clause, error) {
	var clauses []clause
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		rest := strings.TrimLeft(part, "ugoa")
		if rest == "" {
			return nil, errors.New("lacks an operator")
		}
		var who Perm
		for _, class := range part[:len(part)-len(rest)] {
			who |= [...]Perm{0o4700, 0o2070, 0o1007, allBits}[strings.IndexRune("ugoa", class)]
		}
		for rest != "" {
			if !strings.ContainsAny(rest[:1], "+-=") {
				return nil, fmt.Errorf("goes wrong at %q", rest)
			}
			next := strings.TrimLeft(rest[1:], "rwxXstugo")
			clauses = append(clauses, clause{who: who, operator: rest[0], letters: rest[1 : len(rest)-len(next)]})
			rest = next
		}
	}
	return clauses, nil
}

// Apply returns the bits that follow from m for something that now has perm.
func (m Mode) Apply(perm Perm, directory bool) Perm {
	if m.exact != nil {
		return *m.exact
	}
	for _, c := range m.clauses {
		bits := c.bits(perm, directory)
		who := c.who
		if who == 0 {
			bits &^= Umask()
			who = allBits
		}
		bits &= who
		switch c.operator {
		case '+':
			perm |= bits
		case '-':
			perm &^= bits
		default:
			perm = perm&^who | bits
		}
	}
	return perm
}

func (c clause) bits(perm Perm, directory bool) (bits Perm) {
	const everyClass = 0o111
	for _, letter := range c.letters {
		switch letter {
		case 'X':
			if directory || perm&everyClass != 0 {
				bits |= everyClass
			}
		case 'u', 'g', 'o':
			bits |= (perm >> (3 * strings.IndexRune("ogu", letter)) & 7) * everyClass
		default:
			bits |= [...]Perm{0o444, 0o222, 0o111, setIDBits, 0o1000}[strings.IndexRune("rwxst", letter)]
		}
	}
	return bits
}

// Umask returns the process's umask.
func Umask() Perm {
	status, _ := os.ReadFile("/proc/self/status")
	var mask Perm
	if _, rest, found := strings.Cut(string(status), "\nUmask:"); found {
		if _, err := fmt.Sscanf(rest, "%o", &mask); err == nil {
			return mask
		}
	}
	// Elsewhere it can only be read by setting it, which other calls may notice: err on the closed side.
	previous := unix.Umask(0o077)
	unix.Umask(previous)
	return Perm(previous)
}
