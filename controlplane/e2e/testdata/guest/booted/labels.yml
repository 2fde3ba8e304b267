- hosts: all
  gather_facts: false
  tasks:
    - setup: {gather_subset: ['!all', '!min', selinux]}
    - user: {name: keyed}
    - user: {name: generated, generate_ssh_key: true, ssh_key_type: ed25519}
    - openssh_keypair: {path: /etc/ssh/own_key, type: ed25519, passphrase: open sesame}
      loop: [first, again]
      register: pair
    - authorized_key: {user: keyed, key: "{{ pair.results[0].public_key }}"}
    - copy: {dest: /etc/own.conf, content: one, setype: net_conf_t}
    - lineinfile: {path: /etc/own.conf, line: two}
    - acl: {path: /etc/own.conf, entry: "user:keyed:r", state: present}
    - stat: {path: /etc/own.conf, get_selinux_context: true}
      register: edited
    - file: {path: /etc/own.conf, setype: _default}
      loop: [first, again]
      register: restored
    # restorecon names each file whose type is not the policy's.
    - command: restorecon -n -v -R /home/keyed/.ssh /etc/ssh /etc/own.conf /etc/selinux/config
      register: mislabelled
    - command: stat -c %C /home/keyed/.ssh
      register: directory
    - user: {name: "{{ item }}", state: absent, remove: true}
      loop: [keyed, generated]
    - shell: test ! -e /home/keyed && test ! -e /home/generated && test -z "$(restorecon -n -v /etc/passwd /etc/shadow /etc/group)"
    - file: {path: "{{ item }}", state: absent}
      loop: [/etc/own.conf, /etc/ssh/own_key, /etc/ssh/own_key.pub]
    - assert:
        that:
          - ansible_facts.selinux.mode == 'enforcing' and ansible_facts.selinux.type == 'default'
          - pair.results | map(attribute='changed') == [true, false]
          - edited.stat.selinux_context[2] == 'net_conf_t'
          - restored.results | map(attribute='changed') == [true, false]
          - mislabelled.stdout == ''
          - "':ssh_home_t:' in directory.stdout"
