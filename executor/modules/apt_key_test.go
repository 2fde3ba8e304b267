package modules_test

import "testing"

// signedDebs has a source whose key has since been given a longer life. old.asc is the key from before that.
const signedDebs = `rm -rf /etc/apt/sources.list* /etc/apt/trusted.gpg /etc/apt/trusted.gpg.d/* /var/lib/apt/lists/*
mkdir -p /srv/debs; echo 'deb copy:/srv/debs ./' >/etc/apt/sources.list
gpg -q --batch --passphrase '' --faked-system-time 20200101T000000 --quick-generate-key own@example.test ed25519 sign 1y 2>/dev/null
gpg --armor --export >old.asc
gpg --with-colons --list-keys 2>/dev/null | awk -F: '/^fpr/ {print $10}' >id
gpg -q --quick-set-expire $(cat id) 2y; gpg --armor --export >new.asc
cd /srv/debs; touch Packages
printf 'Date: %s\nSHA256:\n %.64s 0 Packages\n' "$(date -Ru -d yesterday)" "$(sha256sum Packages)" | gpg --clearsign >InRelease
gpgconf --kill all`

func TestAptTrustsTheKey(t *testing.T) {
	if movedWithSituations(t, "apt-get gpg") {
		return
	}
	s := newSandbox(t, signedDebs)
	const trusts = "apt-get update -qq >/dev/null 2>&1 && echo yes || echo no"
	add := func(file string) bool {
		return s.run(`apt_key "id": "` + s.sh("cat id") + `", "file": "@/` + file + `"`).GetChanged()
	}
	if !add("old.asc") || add("old.asc") {
		t.Error("an expired key must be added once")
	}
	s.want(trusts, "no")
	if !add("new.asc") || add("old.asc") || add("missing.asc") {
		t.Error("an expired key must be renewed, and then no source be read")
	}
	s.want(trusts, "yes")
}

func TestRemovingAKeyLeavesTheKeyringThatALinkLeadsTo(t *testing.T) {
	if movedToRoot(t, "gpg") {
		return
	}
	s := newSandbox(t, `for name in a b; do
gpg -q --batch --passphrase '' --quick-generate-key $name@example.test ed25519 sign never 2>/dev/null
gpg --export $name@example.test >$name.gpg
done
gpgconf --kill all
cat a.gpg b.gpg >both.gpg; cp a.gpg only.gpg
rm -rf /etc/apt/trusted.gpg.d; mkdir -p /etc/apt/trusted.gpg.d
ln -s $PWD/both.gpg $PWD/only.gpg /etc/apt/trusted.gpg.d`)
	const remove = `apt_key "file": "@/a.gpg", "state": "absent"`
	if !s.run(remove).GetChanged() || s.run(remove).GetChanged() {
		t.Error("the key must be removed once")
	}
	s.sh("cmp a.gpg only.gpg; cat a.gpg b.gpg | cmp - both.gpg; cmp b.gpg /etc/apt/trusted.gpg.d/both.gpg")
	s.want("ls /etc/apt/trusted.gpg.d", "both.gpg")
}
