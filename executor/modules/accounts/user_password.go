package accounts

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
)

type passwordArgs struct {
	Password       *string  `arg:"password,secret" doc:"The hash of the password. It never appears in a command line."`
	UpdatePassword string   `arg:"update_password" default:"always" choices:"always,on_create" doc:"Whether an existing account gets password too."`
	PasswordLock   *bool    `arg:"password_lock" doc:"Whether the password is locked. Keys still work."`
	Expires        *float64 `arg:"expires" doc:"When the account ends, in seconds since 1970. Below zero, it never does."`
	ExpireMin      *int     `arg:"password_expire_min" doc:"The fewest days between changes of the password."`
	ExpireMax      *int     `arg:"password_expire_max" doc:"The most."`
	ExpireWarn     *int     `arg:"password_expire_warn" doc:"The days of warning before it expires."`
	ExpireDisable  *int     `arg:"password_expire_account_disable" doc:"The days after it expires until the account is disabled."`
}

// hashForm matches what crypt(3) gives: the old 13 characters, or fields between dollar signs.
var hashForm = regexp.MustCompile(`^([./\w]{13}|\$\S+\$[./\w=]+)$`)

func (u *userTask) planPassword(exists bool) (plan module.Plan, err error) {
	if u.passwordArgs == (passwordArgs{UpdatePassword: u.UpdatePassword}) {
		return plan, nil
	}
	if file, err := os.Open("/etc/shadow"); err == nil {
		file.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return plan, err
	}
	shadow := make([]string, 9)
	copy(shadow, record("/etc/shadow", u.Name))
	if !exists {
		shadow[1] = "!"
	}
	old := shadow[1]
	hash := old
	if u.Password != nil &&
		(!exists || u.UpdatePassword == "always" && strings.TrimLeft(old, "!") != strings.TrimLeft(*u.Password, "!")) {
		hash = *u.Password
		if !strings.HasPrefix(hash, "!") && strings.Trim(hash, "*") != "" && !hashForm.MatchString(hash) {
			u.node.Warn("The input password appears not to have been hashed. " +
				"The 'password' argument must be encrypted for this module to work properly.")
		}
	}
	switch locked := strings.HasPrefix(hash, "!"); {
	case u.PasswordLock == nil:
	case *u.PasswordLock && !locked:
		hash = "!" + hash
	case !*u.PasswordLock && strings.TrimLeft(hash, "!") != "": // Without a hash, unlocking would let anybody in.
		hash = strings.TrimLeft(hash, "!")
	}
	switch {
	case hash == old:
	case exists && hash == "!"+old && !onBusyBox(u.node):
		plan = module.Change("lock the password of %s", u.Name).By(u.run("usermod", []string{"-L"}))
	case exists && old == "!"+hash && hash != "" && !onBusyBox(u.node):
		plan = module.Change("unlock the password of %s", u.Name).By(u.run("usermod", []string{"-U"}))
	default:
		plan = module.Change("set the password of %s", u.Name).
			By(runcmd.Feed(u.node, u.Name+":"+hash+"\n", "chpasswd", "-e"))
	}
	var lastDay *int
	if u.Expires != nil {
		lastDay = new(-1)
		if *u.Expires >= 0 {
			lastDay = new(int(*u.Expires / (24 * time.Hour).Seconds()))
		}
	}
	// Setting any of these gives a line of /etc/shadow to a local account that lacks one.
	unrecorded := !exists || shadow[0] == "" && record("/etc/passwd", u.Name) != nil &&
		conffile.Exists("/etc/shadow") && !onBusyBox(u.node)
	var options []string
	fields := map[int]string{}
	for i, wanted := range []*int{
		u.ExpireMin, u.ExpireMax, u.ExpireWarn, u.ExpireDisable, lastDay,
	} { // In the order of /etc/shadow.
		if wanted != nil && (unrecorded || strconv.Itoa(*wanted) != cmp.Or(shadow[3+i], "-1")) {
			options = append(options, numbered([]string{"-m", "-M", "-W", "-I", "-E"}[i], "", wanted)...)
			fields[3+i] = strings.TrimPrefix(strconv.Itoa(max(*wanted, -1)), "-1")
		}
	}
	if options != nil {
		age := u.run("chage", options)
		if onBusyBox(u.node) {
			age = editRecords(u.node, "/etc/shadow", 0, u.Name, fields)
		}
		plan = plan.And(module.Change("change when %s and its password expire", u.Name).By(age))
	}
	return plan, nil
}
