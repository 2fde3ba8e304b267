package modules_test

import "testing"

var packageFacts = manager{module: "package_facts", python: "ansible.modules.package_facts"}

const pacmanPackages = `mkdir -p /var/lib/pacman; printf '[options]\nSigLevel = Never\n' >/etc/pacman.conf
printf 'pkgname = mailer\npkgver = 1:2.0-1\narch = any\nprovides = mta=1\nprovides = smtp\n' >.PKGINFO; tar -cf a.pkg.tar .PKGINFO
printf 'pkgname = plain\npkgver = 1-1\narch = any\n' >.PKGINFO; tar -cf b.pkg.tar .PKGINFO
pacman -U --noconfirm *.pkg.tar`

// The expected values are Ansible's, which -ansible proves.
func TestPackageFacts(t *testing.T) {
	for _, c := range []struct{ manager, programs, given, want string }{
		{
			"apt", "apt-get",
			debs + `printf 'Origin: Own debs\n' >/srv/debs/Release; apt-get update -qq 2>/dev/null; apt-get install -qqy lib`,
			`"lib.0.origin": "Own debs", "lib.0.version": "1", "lib.0.arch": "all", "dpkg.0.origin": ""`,
		},
		{
			"rpm", "rpmbuild createrepo_c", oldRPM,
			`"app.0.version": "1", "app.0.release": "1", "app.0.epoch": "None", "app.0.arch": "noarch", "app.0.source": "rpm"`,
		},
		{
			"pacman", "pacman", pacmanPackages,
			`"mailer": [{"name": "mailer", "version": "1:2.0-1", "arch": "any", "provides": ["mta", "smtp"], "source": "pacman"}],
			"plain.0.provides": null`,
		},
	} {
		t.Run(c.manager, func(t *testing.T) {
			if movedWithSituations(t, c.programs) {
				return
			}
			s := newSandbox(t, c.given)
			found := packageFacts.ask(s, `"manager": "`+c.manager+`"`, false).values
			s.wantValues(found.Map("ansible_facts").Map("packages"), c.want)
		})
	}
}
