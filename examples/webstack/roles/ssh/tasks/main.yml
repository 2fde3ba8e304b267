- name: Install the SSH server
  apt: {name: openssh-server}
- name: Create the directory that its check needs
  file: {path: /run/sshd, state: directory, mode: "0755"}
- name: Write its banner
  copy: {dest: /etc/issue.net, content: "Authorized use only.\n", mode: "0644"}
- name: Harden it
  template:
    src: hardening.conf.j2
    dest: /etc/ssh/sshd_config.d/10-hardening.conf
    mode: "0600"
    validate: sshd -t -f %s
  notify: Reload sshd
- name: Turn off X11 forwarding
  replace:
    path: /etc/ssh/sshd_config
    regexp: ^X11Forwarding yes
    replace: X11Forwarding no
    validate: sshd -t -f %s
  notify: Reload sshd
- name: Start it at boot
  service: {name: ssh, enabled: true}
