package e2e

import (
	"os"
	"testing"
)

// makeRoot is a script that makes the directory root a small system, with this machine's programs and no /proc.
// It needs a mount namespace of its own.
const makeRoot = `
mount -t tmpfs tmpfs root; cd root
mkdir -p usr etc/pam.d dev root home/app srv; mkdir -m 1777 -p tmp var/tmp
mount --bind -o ro /usr usr
for dir in bin sbin lib lib64; do
	if [ -h /$dir ]; then cp -P /$dir .; elif [ -d /$dir ]; then mkdir $dir; mount --bind -o ro /$dir $dir; fi
done
mknod -m 666 dev/null c 1 3
printf 'root:x:0:0::/root:/bin/sh\napp:x:4711:4711::/home/app:/bin/sh\n' >etc/passwd
printf 'root:x:0:\napp:x:4711:\n' >etc/group
printf '%s sufficient pam_permit.so\n' auth account session >etc/pam.d/su
chown 4711 home/app; echo inside >etc/marker; cd ..
`

func TestChroot(t *testing.T) {
	t.Parallel()
	needRoot(t)
	w := newWorkspace(t, map[string]string{
		"root/.keep": "",
		"bare/.keep": "",
		"page.j2":    "{{ marker.content | b64decode }}",
		"hosts": "short ansible_connection=chroot\nlong ansible_connection=community.general.chroot\n" +
			"[all:vars]\nansible_host=root\n",
		"play.yml": `
- hosts: all
  tasks:
    - {slurp: {src: /etc/marker}, register: marker}
    - template: {src: page.j2, dest: "/srv/{{ inventory_hostname }}"}
    - {command: id -un, become: true, become_method: su, become_user: app, register: became}
    - {command: "true", async: 30, poll: 0, register: job}
    - {async_status: {jid: "{{ job.ansible_job_id }}"}, register: state, until: state.finished, delay: 0, retries: 999}
    - meta: reset_connection
    - wait_for_connection:
    - {reboot: {reboot_command: /bin/false}, register: rebooted, ignore_errors: true}
    - {synchronize: {src: page.j2, dest: /srv}, register: copied, ignore_errors: true}
    - assert:
        that:
          - became.stdout == 'app'
          - "'would reboot the control node' in rebooted.msg"
          - "'use copy or unarchive' in copied.msg"
`,
	})
	output := w.run(0, needProgram(t, "unshare"), "--mount", "sh", "-ec",
		makeRoot+"muster run -i hosts play.yml; cat root/srv/short root/srv/long")
	wantAll(t, output, "inside\ninside\n")

	ping := func(directory string) string {
		return w.run(4, "muster", "exec", "-i", directory+",", "-c", "chroot", "all", "-m", "ping")
	}
	wantAll(t, ping(w.path("missing")), "is not a directory")
	wantAll(t, ping(w.path("bare")), "has no /dev/null")
	w.write("bare"+os.DevNull, "")
	wantAll(t, ping(w.path("bare")), "chroot could not start /bin/sh in", "No such file")
}
