- name: Create the group that may log in
  group: {name: operators, gid: 2100}
- name: Create the deploy user
  user:
    name: "{{ deploy_user }}"
    uid: 2000
    comment: Deploys {{ site_name }}
    groups: [operators]
    shell: /bin/bash
    password_lock: true
- name: Look up its home
  getent: {database: passwd, key: "{{ deploy_user }}"}
- name: Create its SSH directory
  file:
    path: "{{ deploy_home }}/.ssh"
    state: directory
    owner: "{{ deploy_user }}"
    group: "{{ deploy_user }}"
    mode: "0700"
- name: Authorize its keys
  copy:
    dest: "{{ deploy_home }}/.ssh/authorized_keys"
    content: "{{ deploy_keys | join('\n') }}\n"
    owner: "{{ deploy_user }}"
    group: "{{ deploy_user }}"
    mode: "0600"
- name: Start its shell in the site
  lineinfile:
    path: "{{ deploy_home }}/.profile"
    line: cd {{ site_root }}
- name: Let it reload nginx
  copy:
    dest: /etc/sudoers.d/{{ deploy_user }}
    content: "{{ deploy_user }} ALL=(root) NOPASSWD: /usr/sbin/service nginx reload\n"
    mode: "0440"
    validate: visudo -cf %s
