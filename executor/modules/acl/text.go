package acl

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/account"
	"github.com/musterfleet/muster/proto/module"
)

// edit reads the entry that the task gives.
func (a args) edit(ctx context.Context, node *module.Node) (e edit, err error) {
	e.tag = map[string]tag{"user": owner, "group": owningGroup, "mask": mask, "other": other}[a.EType]
	e.id = noID
	e.remove = a.State == "absent"
	e.recalculate = a.RecalculateMask == "mask" || a.RecalculateMask == "default" && e.tag != mask
	if !e.remove {
		e.perms, e.executeIfAny, err = parsePermissions(a.Permissions)
		if err != nil {
			return e, err
		}
	}
	name := unescape(strings.TrimSpace(a.Entity))
	switch {
	case name == "" && e.remove && e.tag != mask:
		return e, fmt.Errorf("every list has the entry %s:, so it cannot be removed; name a user or a group", a.EType)
	case name == "":
		return e, nil
	case e.tag == owner:
		e.tag = namedUser
	case e.tag == owningGroup:
		e.tag = namedGroup
	default:
		return e, fmt.Errorf("an entry for %s names nobody; leave entity out", a.EType)
	}
	if id, err := strconv.ParseUint(name, 10, 32); err == nil {
		e.id = uint32(id)
		return e, nil
	}
	found, exists := e.database().ByName(ctx, node, name)
	if !exists {
		return e, &module.Missing{Err: fmt.Errorf("there is no %s %s", a.EType, name), What: a.EType + " " + name}
	}
	e.id = uint32(found.ID)
	return e, nil
}

func (e entry) database() account.Database {
	if e.tag == namedGroup {
		return account.Groups
	}
	return account.Users
}

func parsePermissions(text string) (perms permissions, executeIfAny bool, err error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return 0, false, errors.New("state present needs permissions, such as rw-, or --- for none")
	}
	if digit, err := strconv.ParseUint(text, 8, 3); err == nil {
		return permissions(digit), false, nil
	}
	for _, letter := range text {
		switch letter {
		case 'r':
			perms |= read
		case 'w':
			perms |= write
		case 'x':
			perms |= execute
		case 'X':
			executeIfAny = true
		case '-':
		default:
			return 0, false, fmt.Errorf("permissions must be made of r, w, x, X and -, or be one digit, not %q", text)
		}
	}
	return perms, executeIfAny, nil
}

func (p permissions) String() string {
	letters := []byte("rwx")
	for i, bit := range []permissions{read, write, execute} {
		if p&bit == 0 {
			letters[i] = '-'
		}
	}
	return string(letters)
}

// getfacl and setfacl spell some characters of a name in octal, such as the space in "domain users".
var (
	escaper = strings.NewReplacer(`\`, `\\`, " ", `\040`, "\t", `\011`, ":", `\072`, ",", `\054`)
	escaped = regexp.MustCompile(`\\(\\|[0-3][0-7]{2})`)
)

func unescape(name string) string {
	return escaped.ReplaceAllStringFunc(name, func(sequence string) string {
		if code, err := strconv.ParseUint(sequence[1:], 8, 8); err == nil {
			return string([]byte{byte(code)})
		}
		return `\`
	})
}

// newNames returns a function that names the subject of an entry, and looks each up only once.
func newNames(ctx context.Context, node *module.Node) func(entry) string {
	known := map[entry]string{}
	return func(e entry) string {
		e.perms = 0
		if _, has := known[e]; !has && e.isNamed() {
			known[e] = escaper.Replace(e.database().Name(ctx, node, int(e.id)))
		}
		return known[e]
	}
}

var tagNames = map[tag]string{
	owner: "user", namedUser: "user", owningGroup: "group", namedGroup: "group", mask: "mask", other: "other",
}

// lines spells the list as getfacl does.
func (l list) lines(prefix string, name func(entry) string) (lines []string) {
	limit, hasMask := l.find(mask)
	for _, e := range l {
		line := fmt.Sprintf("%s%s:%s:%s", prefix, tagNames[e.tag], name(e), e.perms)
		if hasMask && e.isMasked() && e.perms&^limit.perms != 0 {
			line += "\t#effective:" + (e.perms & limit.perms).String()
		}
		lines = append(lines, line)
	}
	return lines
}
