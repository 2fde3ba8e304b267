- name: List accounts without a password
  command: "awk -F: '$2 == \"\" {print $1}' /etc/shadow"
  register: open_accounts
  changed_when: false
  check_mode: false

- name: Report accounts without a password
  debug: {var: open_accounts.stdout_lines}
  when: open_accounts.stdout | length > 0

- name: List passwords that are not shadowed
  command: "awk -F: '$2 != \"x\" {print $1}' /etc/passwd"
  register: unshadowed
  changed_when: false
  check_mode: false

- name: Report passwords that are not shadowed
  debug: {var: unshadowed.stdout_lines}
  when: unshadowed.stdout | length > 0

- name: List other accounts with root's id
  command: "awk -F: '$3 == 0 && $1 != \"root\" {print $1}' /etc/passwd"
  register: other_roots
  changed_when: false
  check_mode: false

- name: Report other accounts with root's id
  debug: {var: other_roots.stdout_lines}
  when: other_roots.stdout | length > 0

- name: List user ids that are used twice
  shell: "cut -d: -f3 /etc/passwd | sort | uniq -d"
  register: shared_uids
  changed_when: false
  check_mode: false

- name: Report user ids that are used twice
  debug: {var: shared_uids.stdout_lines}
  when: shared_uids.stdout | length > 0

- name: List group ids that are used twice
  shell: "cut -d: -f3 /etc/group | sort | uniq -d"
  register: shared_gids
  changed_when: false
  check_mode: false

- name: Report group ids that are used twice
  debug: {var: shared_gids.stdout_lines}
  when: shared_gids.stdout | length > 0

- name: List user names that are used twice
  shell: "cut -d: -f1 /etc/passwd | sort | uniq -d"
  register: shared_names
  changed_when: false
  check_mode: false

- name: Report user names that are used twice
  debug: {var: shared_names.stdout_lines}
  when: shared_names.stdout | length > 0

- name: List members of the group shadow
  shell: "getent group shadow | cut -d: -f4"
  register: shadow_members
  changed_when: false
  check_mode: false

- name: Report members of the group shadow
  debug: {var: shadow_members.stdout_lines}
  when: shadow_members.stdout | length > 0

- name: List files without an owner
  command: find /etc /home -xdev ( -nouser -o -nogroup )
  register: unowned_files
  changed_when: false
  check_mode: false

- name: Report files without an owner
  debug: {var: unowned_files.stdout_lines}
  when: unowned_files.stdout | length > 0

- name: List listening sockets
  command: ss -Hlntu
  register: listeners
  changed_when: false
  check_mode: false

- name: Report listening sockets
  debug: {var: listeners.stdout_lines}
  when: listeners.stdout | length > 0

- name: Read sshd's settings
  command: /usr/sbin/sshd -T
  register: sshd_settings
  changed_when: false
  check_mode: false

- name: Require that they took effect
  assert:
    that: ["'permitrootlogin no' in sshd_settings.stdout_lines", "'maxauthtries 4' in sshd_settings.stdout_lines"]
    quiet: true
