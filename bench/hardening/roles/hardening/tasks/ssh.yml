- name: Make the directory that sshd needs
  file: {path: /run/sshd, state: directory, mode: "0755"}

- name: Make the group that may log in
  group: {name: "{{ hardening_ssh_group }}"}

- name: Keep sshd's configuration private
  file: {path: /etc/ssh/sshd_config, owner: root, group: root, mode: "0600"}

- name: Find the private host keys
  find: {paths: /etc/ssh, patterns: "ssh_host_*_key"}
  register: private_keys

- name: Set the mode of the private host keys
  file: {path: "{{ item }}", owner: root, group: root, mode: "0600"}
  loop: "{{ private_keys.files | map(attribute='path') | sort }}"

- name: Find the public host keys
  find: {paths: /etc/ssh, patterns: "ssh_host_*_key.pub"}
  register: public_keys

- name: Set the mode of the public host keys
  file: {path: "{{ item }}", owner: root, group: root, mode: "0644"}
  loop: "{{ public_keys.files | map(attribute='path') | sort }}"

- name: Admit one group
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?AllowGroups '
    line: AllowGroups {{ hardening_ssh_group }}
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Show the banner
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?Banner '
    line: Banner /etc/issue.net
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Choose the ciphers
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?Ciphers '
    line: Ciphers {{ hardening_ssh_ciphers | join(',') }}
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Choose the MACs
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?MACs '
    line: MACs {{ hardening_ssh_macs | join(',') }}
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Choose the key exchanges
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?KexAlgorithms '
    line: KexAlgorithms {{ hardening_ssh_key_exchanges | join(',') }}
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Probe idle clients
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?ClientAliveInterval '
    line: ClientAliveInterval {{ hardening_idle_seconds // 3 }}
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Drop silent clients
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?ClientAliveCountMax '
    line: ClientAliveCountMax 3
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Forward nothing
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?DisableForwarding '
    line: DisableForwarding yes
    validate: /usr/sbin/sshd -t -f %s
  when: hardening_level > 1
  notify: Check the configuration of sshd

- name: Turn off GSSAPI
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?GSSAPIAuthentication '
    line: GSSAPIAuthentication no
    validate: /usr/sbin/sshd -t -f %s
  when: hardening_level > 1
  notify: Check the configuration of sshd

- name: Trust no host's word
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?HostbasedAuthentication '
    line: HostbasedAuthentication no
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Ignore .rhosts
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?IgnoreRhosts '
    line: IgnoreRhosts yes
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Allow a minute to log in
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?LoginGraceTime '
    line: LoginGraceTime 60
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Log the keys that are used
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?LogLevel '
    line: LogLevel VERBOSE
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Limit attempts
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?MaxAuthTries '
    line: MaxAuthTries 4
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Limit sessions
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?MaxSessions '
    line: MaxSessions 10
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Limit connections that have not logged in
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?MaxStartups '
    line: MaxStartups 10:30:60
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Refuse empty passwords
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?PermitEmptyPasswords '
    line: PermitEmptyPasswords no
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Refuse root
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?PermitRootLogin '
    line: PermitRootLogin no
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Ignore users' environments
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?PermitUserEnvironment '
    line: PermitUserEnvironment no
    validate: /usr/sbin/sshd -t -f %s
  notify: Check the configuration of sshd

- name: Write /etc/issue
  copy: {dest: /etc/issue, content: "{{ hardening_banner }}", owner: root, group: root, mode: "0644"}

- name: Write /etc/issue.net
  copy: {dest: /etc/issue.net, content: "{{ hardening_banner }}", owner: root, group: root, mode: "0644"}

- name: Write /etc/motd
  copy: {dest: /etc/motd, content: "{{ hardening_banner }}", owner: root, group: root, mode: "0644"}
