- name: Set the mode of /etc/passwd
  file: {path: /etc/passwd, owner: root, group: root, mode: "0644"}

- name: Set the mode of /etc/passwd-
  file: {path: /etc/passwd-, owner: root, group: root, mode: "0644"}

- name: Set the mode of /etc/group
  file: {path: /etc/group, owner: root, group: root, mode: "0644"}

- name: Set the mode of /etc/group-
  file: {path: /etc/group-, owner: root, group: root, mode: "0644"}

- name: Set the mode of /etc/shells
  file: {path: /etc/shells, owner: root, group: root, mode: "0644"}

- name: Set the mode of /etc/shadow
  file: {path: /etc/shadow, owner: root, group: shadow, mode: "0640"}

- name: Set the mode of /etc/shadow-
  file: {path: /etc/shadow-, owner: root, group: shadow, mode: "0640"}

- name: Set the mode of /etc/gshadow
  file: {path: /etc/gshadow, owner: root, group: shadow, mode: "0640"}

- name: Set the mode of /etc/gshadow-
  file: {path: /etc/gshadow-, owner: root, group: shadow, mode: "0640"}

- name: Look for old passwords
  stat: {path: /etc/security/opasswd}
  register: old_passwords

- name: Keep old passwords private
  file: {path: /etc/security/opasswd, owner: root, group: root, mode: "0600"}
  when: old_passwords.stat.exists

- name: Make the temporary directories sticky
  file: {path: "{{ item }}", owner: root, group: root, mode: "1777"}
  loop: [/tmp, /var/tmp]

- name: List files that everybody can write
  command: find /etc /var/log -xdev -type f -perm -0002
  register: writable_files
  changed_when: false
  check_mode: false

- name: Take that right away
  file: {path: "{{ item }}", mode: o-w}
  loop: "{{ writable_files.stdout_lines }}"
