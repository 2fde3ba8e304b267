# Builds three repositories under /srv/rpms: own, testing, which is disabled, and signed, which is not yet known.
# One spec holds a version of many packages, because rpmbuild is slow to start.
mkdir -p /srv/rpms /etc/yum.repos.d /etc/dnf/vars /tmp/specs
cd /tmp/specs

# package NAME [TAG...]
package() {
	name=$1
	shift
	printf '%%package -n %s\nSummary: x\n' "$name"
	printf '%s\n' "$@"
	printf '%%description -n %s\nx\n%%files -n %s\n' "$name" "$name"
}

# build REPOSITORY VERSION reads the packages from standard input.
build() {
	{
		printf 'Name: all\nVersion: %s\nRelease: 1\nSummary: x\nLicense: x\nBuildArch: noarch\n%%description\nx\n' "$2"
		printf '%%install\nmkdir -p %%{buildroot}/usr/bin\ntouch %%{buildroot}/usr/bin/hammer\n'
		cat
	} >all.spec
	rpmbuild --quiet -bb -D "_rpmdir /srv/rpms/$1" -D '_unpackaged_files_terminate_build 0' -D '__os_install_post %nil' \
		all.spec 2>build.log || { cat build.log; exit 1; }
}

in_both_versions() {
	for name in web web-docs lib ssl tz; do package $name; done
	package mailer 'Provides: mta'
	package kernel 'Provides: installonlypkg(kernel)'
	package tool
	echo /usr/bin/hammer
}

{
	in_both_versions
	for name in extra curl stuck oldname editor pager; do package $name; done
	package lib-devel 'Requires: lib = 1.0'
	package app 'Requires: lib' 'Recommends: extra'
	package curl-minimal 'Provides: curl = 1.0' 'Conflicts: curl'
	package broken 'Requires: unobtainable'
	package dated 'Epoch: 1'
	package faulty
	printf '%%pre -n faulty -p <lua>\nerror("refused")\n'
} | build own 1.0
{
	in_both_versions
	package dated
	package stuck 'Requires: unobtainable'
	package newname 'Obsoletes: oldname < 2'
} | build own 2.0
# rpm 6 gives this label to every package of a spec.
for stream in 1 2; do package node "ModularityLabel: node:$stream:1:c" | build own $stream.0; done
package web | build testing 3.0
package sealed | build signed 1.0

group() {
	printf '<group><id>%s</id><name>%s</name><uservisible>true</uservisible><packagelist>%s</packagelist></group>' "$@"
}
member() { printf '<packagereq type="%s">%s</packagereq>' "$@"; }
cat >comps.xml <<END
<?xml version="1.0" encoding="UTF-8"?>
<comps>
$(group tools 'Some tools' "$(member mandatory tool; member default editor; member optional pager)")
$(group serving 'Web serving' "$(member mandatory web)")
<environment><id>office</id><name>Whole office</name>
<grouplist><groupid>tools</groupid><groupid>serving</groupid></grouplist></environment>
</comps>
END

advisory() {
	printf '<update type="%s" status="stable"><id>OWN-%s</id><title>x</title><issued date="2024-01-01 00:00:00"/>' "$1" "$2"
	printf '<pkglist><collection><package name="%s" epoch="0" version="2.0" release="1" arch="noarch">' "$2"
	printf '<filename>%s-2.0-1.noarch.rpm</filename></package></collection></pkglist></update>' "$2"
}
echo "<updates>$(advisory security ssl; advisory bugfix tz)</updates>" >updateinfo.xml

for stream in 1 2; do
	cat <<END
---
document: modulemd
version: 2
data:
  name: node
  stream: "$stream"
  version: 1
  context: c
  arch: noarch
  summary: x
  description: x
  license: {module: [x]}
  profiles: {default: {rpms: [node]}}
  artifacts: {rpms: ["node-0:$stream.0-1.noarch"]}
...
END
done >modules.yaml

gpg -q --batch --passphrase '' --quick-generate-key 'Own packages <own@example.test>' rsa2048 sign never
gpg --armor --export >/srv/rpms/key.asc
rpmsign -D "__gpg $(command -v gpg)" -D '_gpg_name own@example.test' --addsign /srv/rpms/signed/noarch/*.rpm >/dev/null
createrepo_c -q -g "$PWD/comps.xml" /srv/rpms/own
modifyrepo_c updateinfo.xml /srv/rpms/own/repodata
modifyrepo_c --mdtype=modules modules.yaml /srv/rpms/own/repodata
createrepo_c -q /srv/rpms/testing
createrepo_c -q /srv/rpms/signed
gpg -q --armor --detach-sign /srv/rpms/signed/repodata/repomd.xml
gpgconf --kill all

printf '[own]\nname=own\nbaseurl=file:///srv/rpms/own\ngpgcheck=0\n' >/srv/rpms/own.repo
printf '[testing]\nname=testing\nbaseurl=file:///srv/rpms/testing\ngpgcheck=0\nenabled=0\n' >>/srv/rpms/own.repo
printf '[signed]\nname=signed\nbaseurl=file:///srv/rpms/signed\ngpgcheck=1\nrepo_gpgcheck=1\n' >/srv/rpms/signed.repo
echo gpgkey=file:///srv/rpms/key.asc >>/srv/rpms/signed.repo
echo 1 >/etc/dnf/vars/releasever
