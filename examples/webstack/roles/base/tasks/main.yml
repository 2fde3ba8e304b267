- name: Require Debian
  assert:
    that: ansible_facts.os_family == 'Debian'
    quiet: true
- name: Keep apt from installing extras
  copy:
    dest: /etc/apt/apt.conf.d/90lean
    content: |
      APT::Install-Recommends "false";
    mode: "0644"
- name: Install the base packages
  apt:
    name: [cron, logrotate, sudo]
    cache_valid_time: 86400
- name: Remove clients that send passwords in the clear
  package:
    name: [telnet, rsh-client]
    state: absent
- name: Name the site in the hosts file
  lineinfile:
    path: /etc/hosts
    line: 127.0.0.1 {{ site_name }}
- name: Greet those who log in
  template: {src: motd.j2, dest: /etc/motd, mode: "0644"}
- name: Make new files private by default
  lineinfile:
    path: /etc/login.defs
    regexp: ^UMASK\s
    line: UMASK 027
- name: Forbid core dumps
  copy:
    dest: /etc/security/limits.d/core.conf
    content: "* hard core 0\n"
    mode: "0644"
- name: Harden the network at the next boot
  blockinfile:
    path: /etc/sysctl.d/90-hardening.conf
    create: true
    mode: "0644"
    block: |
      net.ipv4.conf.all.accept_redirects = 0
      net.ipv4.tcp_syncookies = 1
- name: Let only root schedule jobs
  copy: {dest: /etc/cron.allow, content: "root\n", mode: "0644"}
- name: Start cron at boot
  service: {name: cron, enabled: true}
