- name: Keep new logs from other users
  lineinfile:
    path: /etc/rsyslog.conf
    regexp: '^\$FileCreateMode'
    line: $FileCreateMode 0640
  notify: Check the configuration of rsyslog

- name: Receive no logs
  replace:
    path: /etc/rsyslog.conf
    regexp: '^((module\(load|input\(type)="im(tcp|udp)")'
    replace: '#\1'
  notify: Check the configuration of rsyslog

- name: Forward the logs of logins
  template: {src: forward.conf.j2, dest: /etc/rsyslog.d/60-forward.conf, mode: "0644"}
  notify: Check the configuration of rsyslog

- name: Make the journal's directory of settings
  file: {path: /etc/systemd/journald.conf.d, state: directory, mode: "0755"}

- name: Keep the journal on disk
  community.general.ini_file:
    path: /etc/systemd/journald.conf.d/60-hardening.conf
    section: Journal
    option: Storage
    value: "persistent"
    mode: "0644"

- name: Compress the journal
  community.general.ini_file:
    path: /etc/systemd/journald.conf.d/60-hardening.conf
    section: Journal
    option: Compress
    value: "yes"
    mode: "0644"

- name: Hand the journal to rsyslog
  community.general.ini_file:
    path: /etc/systemd/journald.conf.d/60-hardening.conf
    section: Journal
    option: ForwardToSyslog
    value: "yes"
    mode: "0644"

- name: Rotate sudo's log
  template: {src: logrotate.j2, dest: /etc/logrotate.d/sudo, mode: "0644"}

- name: Keep other logs as long
  lineinfile:
    path: /etc/logrotate.conf
    regexp: '^rotate '
    line: rotate {{ hardening_log_weeks }}

- name: Make the directory of audit rules
  file: {path: /etc/audit/rules.d, state: directory, mode: "0750"}

- name: List the privileged programs
  command: find /usr/bin /usr/sbin -xdev -type f -perm /6000
  register: privileged_programs
  changed_when: false
  check_mode: false

- name: Write the audit rules
  template: {src: audit.rules.j2, dest: /etc/audit/rules.d/60-hardening.rules, mode: "0640"}

- name: Freeze the audit rules
  lineinfile:
    path: /etc/audit/rules.d/99-freeze.rules
    regexp: '^-e '
    line: -e 2
    create: true
    mode: "0640"
  when: hardening_level > 1

- name: Find the logs
  find: {paths: /var/log, patterns: "*.log", recurse: true}
  register: logs

- name: Keep the logs from other users
  file: {path: "{{ item.path }}", mode: "g-wx,o-rwx"}
  loop: "{{ logs.files }}"
  loop_control: {label: "{{ item.path }}"}
