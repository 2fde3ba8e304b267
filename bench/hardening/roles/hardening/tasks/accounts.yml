- name: Add the administrators
  user:
    name: "{{ item.name }}"
    uid: "{{ item.uid }}"
    groups: [sudo, "{{ hardening_ssh_group }}"]
    shell: /bin/bash
    password_expire_max: "{{ hardening_password.max_days }}"
  loop: "{{ hardening_admins }}"

- name: Keep their homes private
  file: {path: "/home/{{ item.name }}", owner: "{{ item.name }}", mode: "0750"}
  loop: "{{ hardening_admins }}"

- name: Remove unused accounts
  user: {name: "{{ item }}", state: absent}
  loop: "{{ hardening_unused_accounts }}"

- name: Keep root in its own group
  user: {name: root, group: root}

- name: Read the accounts
  getent: {database: passwd}

- name: Give system accounts no shell
  user: {name: "{{ item.key }}", shell: /usr/sbin/nologin}
  loop: "{{ ansible_facts.getent_passwd | dict2items }}"
  loop_control: {label: "{{ item.key }}"}
  when:
    - item.key not in ['root', 'sync']
    - item.value[1] | int < first_uid.stdout | int
    - item.value[5] not in ['/usr/sbin/nologin', '/bin/false']

- name: List no nologin among the shells
  replace:
    path: /etc/shells
    regexp: '^.*/nologin\n'

- name: End idle shells
  template: {src: timeout.sh.j2, dest: /etc/profile.d/timeout.sh, mode: "0644"}

- name: Set the umask of shells
  blockinfile:
    path: /etc/bash.bashrc
    block: umask {{ hardening_umask }}

- name: Set root's umask
  lineinfile:
    path: /root/.profile
    regexp: '^umask '
    line: umask {{ hardening_umask }}

- name: Keep root's home private
  file: {path: /root, owner: root, group: root, mode: "0700"}

- name: Find files that grant or forward access
  find: {paths: [/home, /root], patterns: [.forward, .netrc, .rhosts], hidden: true, recurse: true, depth: 2}
  register: trusting_files

- name: Remove them
  file: {path: "{{ item.path }}", state: absent}
  loop: "{{ trusting_files.files }}"
