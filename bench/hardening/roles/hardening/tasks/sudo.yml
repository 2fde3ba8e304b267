- name: Run commands in a terminal of their own
  lineinfile:
    path: /etc/sudoers
    regexp: '^Defaults\s+use_pty'
    line: Defaults use_pty
    validate: /usr/sbin/visudo -cf %s

- name: Log commands
  lineinfile:
    path: /etc/sudoers
    regexp: '^Defaults\s+logfile'
    line: Defaults logfile=/var/log/sudo.log
    validate: /usr/sbin/visudo -cf %s

- name: Ask again after five minutes
  lineinfile:
    path: /etc/sudoers
    regexp: '^Defaults\s+timestamp_timeout'
    line: Defaults timestamp_timeout=5
    validate: /usr/sbin/visudo -cf %s

- name: Find sudo's other files
  find: {paths: /etc/sudoers.d}
  register: sudoers

- name: Always ask for a password
  replace:
    path: "{{ item }}"
    regexp: '^([^#\n].*)NOPASSWD:'
    replace: '\1PASSWD:'
  loop: "{{ ['/etc/sudoers'] + sudoers.files | map(attribute='path') | list }}"
  when: hardening_level > 1

- name: Make the group that may use su
  group: {name: su-users}

- name: Restrict su
  lineinfile:
    path: /etc/pam.d/su
    regexp: '^auth\s+required\s+pam_wheel'
    line: auth required pam_wheel.so use_uid group=su-users
    insertafter: pam_rootok
