package fsattr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Flags is the set of inode flags that lsattr shows.
type Flags uint32

type flag struct {
	letter rune
	bit    Flags
	name   string
}

// kernelFlags are kept by the file system: setting flags exactly leaves them alone.
const kernelFlags Flags = 0x800 | 0x1000 | 0x80000 | 0x100000 | 0x10000000

// knownFlags is in the order of lsattr.
var knownFlags = [...]flag{
	{'s', 0x1, "zero"}, {'u', 0x2, "undelete"}, {'S', 0x8, "synchronous"}, {'D', 0x10000, "dirsync"},
	{'i', 0x10, "immutable"}, {'a', 0x20, "append"}, {'d', 0x40, "nodump"}, {'A', 0x80, "noatime"},
	{'c', 0x4, "compressed"}, {'E', 0x800, "encrypted"}, {'j', 0x4000, "journaled"}, {'I', 0x1000, "indexed"},
	{'t', 0x8000, "notail"}, {'T', 0x20000, "blockroot"}, {'e', 0x80000, "extents"}, {'C', 0x800000, "nocow"},
	{'x', 0x2000000, ""}, {'F', 0x40000000, ""}, {'N', 0x10000000, "inline"}, {'P', 0x20000000, ""},
	{'V', 0x100000, ""}, {'m', 0x400, ""},
}

func (f Flags) String() string {
	var letters []rune
	for _, known := range knownFlags {
		if f&known.bit != 0 {
			letters = append(letters, known.letter)
		}
	}
	return string(letters)
}

// Names lists the flags that have a name in results.
func (f Flags) Names() (names []string) {
	for _, known := range knownFlags {
		if f&known.bit != 0 && known.name != "" {
			names = append(names, known.name)
		}
	}
	return names
}

// flagEdit is the attributes argument. The zero edit changes nothing.
type flagEdit struct {
	operator byte
	flags    Flags
}

func parseFlags(text string) (flagEdit, error) {
	if text == "" {
		return flagEdit{}, nil
	}
	edit := flagEdit{operator: '='}
	if strings.ContainsAny(text[:1], "+-=") {
		edit.operator, text = text[0], text[1:]
	}
	for _, letter := range text {
		i := slices.IndexFunc(knownFlags[:], func(f flag) bool { return f.letter == letter })
		if i < 0 {
			return edit, fmt.Errorf("attributes: %q is no flag of chattr; the flags are %s", letter, ^Flags(0))
		}
		edit.flags |= knownFlags[i].bit
	}
	return edit, nil
}

func (e flagEdit) apply(current Flags) Flags {
	switch e.operator {
	case '+':
		return current | e.flags
	case '-':
		return current &^ e.flags
	case '=':
		return current&kernelFlags | e.flags
	}
	return current
}

func (e flagEdit) compare(info Info) (Changes, error) {
	if e.operator == 0 || !info.hasFlags() {
		return nil, nil
	}
	current, _, err := info.Flags()
	wanted := e.apply(current)
	if wanted == current {
		return nil, nil
	}
	change := textChange(info.Path, "attributes", cmp.Or(current.String(), "none"), cmp.Or(wanted.String(), "none"),
		func() error { return pathError("chattr", info.Path, writeFlags(info, wanted)) })
	return Changes{change}, pathError("chattr", info.Path, err)
}

// hasFlags keeps devices from being opened.
func (i Info) hasFlags() bool { return i.Is(unix.S_IFREG) || i.Is(unix.S_IFDIR) }

// Flags returns the flags and the generation number, as lsattr -v does.
func (i Info) Flags() (flags Flags, generation uint32, err error) {
	if !i.hasFlags() {
		return 0, 0, unix.ENOTSUP
	}
	return readFlags(i)
}

// RestoreFlags gives a replaced file the flags that it had, edited as wanted.
// They come after the rename, which some of them forbid.
func (w Wanted) RestoreFlags(file Info, had Flags) error {
	if had&^kernelFlags == 0 && w.flags.operator == 0 {
		return nil
	}
	current, _, _ := readFlags(file) // Where there are none, writing says so.
	wanted := w.flags.apply(current | had&^kernelFlags)
	if wanted == current {
		return nil
	}
	if err := writeFlags(file, wanted); w.flags.operator != 0 {
		return pathError("chattr", file.Path, err)
	}
	return nil
}
