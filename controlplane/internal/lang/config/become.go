package config

import (
	"cmp"
	"errors"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
)

// BecomeMethod is what a section such as [sudo_become_plugin] says.
type BecomeMethod struct{ User, Exe, Flags string }

var becomeMethods = []string{"sudo", "su", "doas"}

// Method returns the settings of a become method, over those of all methods.
func (b *Behaviour) Method(name string) BecomeMethod {
	own := b.method(name)
	return BecomeMethod{User: own.User, Exe: cmp.Or(own.Exe, b.BecomeExe), Flags: cmp.Or(own.Flags, b.BecomeFlags)}
}

func (b *Behaviour) method(name string) *BecomeMethod {
	switch name {
	case "sudo":
		return &b.Sudo
	case "su":
		return &b.Su
	case "doas":
		return &b.Doas
	}
	return &BecomeMethod{}
}

func (b *Behaviour) becomeSettings() (table []Setting) {
	for _, name := range becomeMethods {
		section, prefix, method := name+"_become_plugin", "ANSIBLE_"+strings.ToUpper(name), b.method(name)
		table = append(table,
			Setting{name + ".become_user", section, "user", prefix + "_USER", text(&method.User)},
			Setting{name + ".become_exe", section, "executable", prefix + "_EXE", text(&method.Exe)},
			Setting{name + ".become_flags", section, "flags", prefix + "_FLAGS", text(&method.Flags)},
		)
	}
	return table
}

// rankBecome lets a variable for all methods beat what the file says of one. It must precede storing.
func (l *loader) rankBecome() {
	for _, setting := range l.becomeSettings() {
		_, option, _ := strings.Cut(setting.Name, ".")
		general := l.written["ANSIBLE_"+strings.ToUpper(option)]
		if own := l.written["["+setting.Section+"] "+setting.Key]; own != nil && general != nil {
			own.text = general.text
		}
	}
}

// spreadBecomeUser hands the user of all methods to each, if one has its own. Left where it is, it would pass for
// --become-user, which beats a method's own.
func (l *loader) spreadBecomeUser() {
	if l.Sudo.User+l.Su.User+l.Doas.User == "" {
		return
	}
	for _, name := range becomeMethods {
		if method := l.method(name); method.User == "" {
			method.User = l.BecomeUser
			l.Carried = append(l.Carried, name+".become_user="+method.User)
		}
	}
	l.BecomeUser = ""
}

// readBecomePassword takes that of the configured method. It is kept out of the tables, whose values can be shown.
func (l *loader) readBecomePassword() {
	general := l.given("ANSIBLE_BECOME_PASS")
	keysOf := func(name string) (variable, inFile string) {
		return "ANSIBLE_" + strings.ToUpper(name) + "_PASS", "[" + name + "_become_plugin] password"
	}
	variable, inFile := keysOf(l.BecomeMethod[strings.LastIndex(l.BecomeMethod, ".")+1:])
	l.BecomePassword = cmp.Or(l.given(variable), general, l.given(inFile))
	for _, name := range becomeMethods {
		variable, inFile := keysOf(name)
		for _, key := range []string{variable, inFile} {
			if l.written[key] != nil && !l.written[key].used && l.given(key) != l.BecomePassword {
				// Without its line, which holds the password.
				refusal := refusalAt(source.Pos{}, key,
					"only the password of become_method is read; give other hosts ansible_become_password")
				l.Unsupported = errors.Join(l.Unsupported, refusal)
			}
		}
	}
}
