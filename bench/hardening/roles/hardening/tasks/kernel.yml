- name: Make /etc/modprobe.d
  file: {path: /etc/modprobe.d, state: directory, mode: "0755"}

- name: Make /etc/sysctl.d
  file: {path: /etc/sysctl.d, state: directory, mode: "0755"}

- name: Refuse unused filesystems
  template: {src: modprobe.conf.j2, dest: /etc/modprobe.d/filesystems.conf, mode: "0644"}
  vars: {modules: "{{ hardening_unused_filesystems }}"}

- name: Refuse unused protocols
  template: {src: modprobe.conf.j2, dest: /etc/modprobe.d/protocols.conf, mode: "0644"}
  vars: {modules: "{{ hardening_unused_protocols }}"}

- name: Refuse USB storage
  lineinfile:
    path: /etc/modprobe.d/usb.conf
    regexp: '^install usb-storage '
    line: install usb-storage /bin/false
    create: true
    mode: "0644"

- name: Refuse wireless drivers
  lineinfile:
    path: /etc/modprobe.d/wireless.conf
    regexp: '^install cfg80211 '
    line: install cfg80211 /bin/false
    create: true
    mode: "0644"
  when: "'wireless' not in hardening_skipped_rules"

- name: Randomise address spaces
  ansible.posix.sysctl:
    name: kernel.randomize_va_space
    value: "2"
    sysctl_file: "{{ hardening_sysctl_file }}"
    reload: false

- name: Restrict ptrace
  ansible.posix.sysctl:
    name: kernel.yama.ptrace_scope
    value: "1"
    sysctl_file: "{{ hardening_sysctl_file }}"
    reload: false

- name: Hide the kernel's pointers
  ansible.posix.sysctl:
    name: kernel.kptr_restrict
    value: "2"
    sysctl_file: "{{ hardening_sysctl_file }}"
    reload: false

- name: Keep the kernel's log from users
  ansible.posix.sysctl:
    name: kernel.dmesg_restrict
    value: "1"
    sysctl_file: "{{ hardening_sysctl_file }}"
    reload: false

- name: Dump no core of a setuid program
  ansible.posix.sysctl:
    name: fs.suid_dumpable
    value: "0"
    sysctl_file: "{{ hardening_sysctl_file }}"
    reload: false

- name: Protect hard links
  ansible.posix.sysctl:
    name: fs.protected_hardlinks
    value: "1"
    sysctl_file: "{{ hardening_sysctl_file }}"
    reload: false

- name: Protect symbolic links
  ansible.posix.sysctl:
    name: fs.protected_symlinks
    value: "1"
    sysctl_file: "{{ hardening_sysctl_file }}"
    reload: false

- name: Answer no broadcast ping
  ansible.posix.sysctl:
    name: net.ipv4.icmp_echo_ignore_broadcasts
    value: "1"
    sysctl_file: "{{ hardening_sysctl_file }}"
    reload: false

- name: Use SYN cookies
  ansible.posix.sysctl:
    name: net.ipv4.tcp_syncookies
    value: "1"
    sysctl_file: "{{ hardening_sysctl_file }}"
    reload: false

- name: Forward no packets
  ansible.posix.sysctl:
    name: net.ipv4.ip_forward
    value: "0"
    sysctl_file: "{{ hardening_sysctl_file }}"
    reload: false
  when: not hardening_is_router

- name: Send no redirects
  ansible.posix.sysctl:
    name: net.ipv4.conf.{{ item }}.send_redirects
    value: "0"
    sysctl_file: "{{ hardening_sysctl_file }}"
    reload: false
  loop: "{{ hardening_interfaces }}"

- name: Accept no redirects
  ansible.posix.sysctl:
    name: net.ipv4.conf.{{ item }}.accept_redirects
    value: "0"
    sysctl_file: "{{ hardening_sysctl_file }}"
    reload: false
  loop: "{{ hardening_interfaces }}"

- name: Accept no source routes
  ansible.posix.sysctl:
    name: net.ipv4.conf.{{ item }}.accept_source_route
    value: "0"
    sysctl_file: "{{ hardening_sysctl_file }}"
    reload: false
  loop: "{{ hardening_interfaces }}"

- name: Filter by reverse path
  ansible.posix.sysctl:
    name: net.ipv4.conf.{{ item }}.rp_filter
    value: "1"
    sysctl_file: "{{ hardening_sysctl_file }}"
    reload: false
  loop: "{{ hardening_interfaces }}"

- name: Accept no router advertisements
  ansible.posix.sysctl:
    name: net.ipv6.conf.{{ item }}.accept_ra
    value: "0"
    sysctl_file: "{{ hardening_sysctl_file }}"
    reload: false
  loop: "{{ hardening_interfaces }}"

- name: Forbid core dumps
  community.general.pam_limits: {domain: "*", limit_type: hard, limit_item: core, value: "0"}

- name: Limit logins
  community.general.pam_limits: {domain: "*", limit_type: hard, limit_item: maxlogins, value: "10"}

- name: Limit processes
  community.general.pam_limits: {domain: "*", limit_type: hard, limit_item: nproc, value: "4096"}
  when: hardening_level > 1

- name: Look for a boot loader
  stat: {path: /boot/grub/grub.cfg}
  register: boot_loader

- name: Keep the boot loader's configuration private
  file: {path: /boot/grub/grub.cfg, owner: root, group: root, mode: "0600"}
  when: boot_loader.stat.exists
